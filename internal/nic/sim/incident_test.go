package sim

import (
	"bytes"
	"context"
	"time"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

// disturb sometimes does a thing that the flows must not notice.
func (w *world) disturb(n *node) {
	switch w.IntN(12) {
	case 0:
		w.flows = append(w.flows, w.newDoomed(n, w.nodes[w.IntN(2)]))
	case 1:
		if w.flaps > 0 {
			w.flaps--
			w.flap(n, time.Duration(1+w.IntN(1<<w.IntN(29))))
		}
	}
}

func (w *world) flap(n *node, d time.Duration) {
	must(w.fabric.AddFault(rxe.Fault{Kind: rxe.FaultPortDown, Device: n.device.Name(), For: d}))
}

// pair is two connected QPs that share nothing with the flows but their devices.
type pair struct {
	from, to  *node
	qp, peer  *rxe.QP
	completed *rxe.CQ
}

const pairDepth = 8

func (w *world) newPair(from, to *node) *pair {
	p := &pair{from: from, to: to, completed: must(from.device.CreateCQ(pairDepth))}
	p.qp = must(from.pd.CreateQP(rxe.QPConfig{SendCQ: p.completed, Caps: qp.Caps{SendWRs: pairDepth, SendSGEs: 2}}))
	p.peer = must(to.pd.CreateQP(rxe.QPConfig{SendCQ: to.cq}))
	w.bringUp(p.qp, p.peer)
	return p
}

// request returns a WRITE or a READ between two new regions.
func (p *pair) request(op qp.Opcode, size int) (wr qp.SendWR, local, remote *rxe.MR) {
	local, remote = p.from.register(p.from.bytes(size), everyRight), p.to.register(p.from.bytes(size), everyRight)
	sges := []qp.SGE{local.SGE(0, size/2), local.SGE(size/2, size-size/2)}
	return qp.SendWR{Opcode: op, Signaled: true, SGEs: sges, Remote: remote.Remote(0)}, local, remote
}

// doomed is a connection that breaks. Its model is that the requests before the
// break succeed, that the right one is blamed, and that the rest are flushed.
type doomed struct {
	*world
	*pair
	want []cq.Status // by ID, or nil if the break comes at no certain request
	// teardown, if set, runs at the next turn, with the requests in flight.
	teardown    func()
	posted, got int
	failed      bool
}

func (w *world) newDoomed(from, to *node) *doomed {
	d := &doomed{world: w, pair: w.newPair(from, to), posted: 1 + w.IntN(pairDepth)}
	bad, status := w.IntN(d.posted), cq.Success
	wrs := make([]qp.SendWR, d.posted)
	for i := range wrs {
		op := []qp.Opcode{qp.Write, qp.Read}[w.IntN(2)]
		wr, local, remote := d.request(op, 2+w.IntN(1<<w.IntN(17)))
		if i == bad {
			status = d.spoil(&wr, local, remote)
		}
		wr.ID = uint64(i)
		wrs[i] = wr
	}
	if status != cq.Success {
		d.want = append(make([]cq.Status, bad), status)
		for len(d.want) < d.posted {
			d.want = append(d.want, cq.Flushed)
		}
	}
	w.check(d.qp.PostSend(wrs...))
	return d
}

// spoil makes a request fail, and returns its status. Or it plans a teardown, and returns success.
func (d *doomed) spoil(wr *qp.SendWR, local, remote *rxe.MR) cq.Status {
	const badKey = 0xbad00
	switch d.IntN(8) {
	case 0:
		wr.SGEs[d.IntN(2)].LKey = badKey
		return cq.LocalProtectionError
	case 1:
		wr.Opcode = qp.Write
		wr.SGEs[1].LKey = badKey
		fallthrough
	case 2:
		d.from.memory.mark(local, unmapped)
		if wr.Opcode == qp.Write {
			return cq.LocalProtectionError
		}
	case 3:
		wr.Remote.RKey = badKey
		return cq.RemoteAccessError
	case 4:
		d.to.memory.mark(remote, unmapped)
		if wr.Opcode == qp.Read {
			return cq.RemoteAccessError
		}
	case 5:
		d.teardown = func() { d.check(d.peer.Close()) }
	case 6:
		d.teardown = func() { d.check(remote.Close()) }
	case 7:
		d.teardown = func() {
			d.check(d.qp.Close())
			d.got = d.posted
		}
	}
	return cq.Success
}

func (d *doomed) post(bool) {
	if d.teardown != nil {
		d.teardown()
		d.teardown = nil
	}
	var one [1]cq.Completion
	for !d.finished() && must(d.completed.Poll(one[:])) > 0 {
		c := &one[0]
		d.expect(int(c.ID) == d.got, "QP %v completed request %d out of turn", c.QPN, c.ID)
		d.expect(d.failed == (c.Status == cq.Flushed), "QP %v completed request %d with %v", c.QPN, c.ID, c.Status)
		// A responder that has failed answers no more, so after a loss the retries run out.
		if d.want != nil && !d.failed && (!d.lossy || c.Status != cq.RetryExceeded) {
			d.expect(c.Status == d.want[c.ID], "QP %v: request %d should have %v: %v", c.QPN, c.ID, d.want[c.ID], c.Err)
		}
		d.got++
		d.failed = d.failed || c.Status != cq.Success
	}
}

func (d *doomed) finished() bool { return d.got == d.posted }

func (d *doomed) verify() { d.expect(d.failed || d.want == nil, "QP %v never failed", d.qp.Number()) }

// proveAlive ends a run. On the quiet fabric, where no sound packet can clean up
// after them, it may lay out many packets that are never sent. Then work must go on.
func (w *world) proveAlive() {
	const size, many = 64 << 10, 10
	a, b := w.nodes[0], w.nodes[1]
	switch w.IntN(8) {
	case 0:
		w.flap(a, 300*time.Millisecond)
	case 1:
		for range many {
			p := w.newPair(a, b)
			wr, local, _ := p.request(qp.Write, size)
			a.memory.mark(local, unmapped)
			w.expect(p.run(wr) == cq.LocalProtectionError, "a WRITE from unmapped memory did not fail")
		}
	case 2:
		w.wrapCounts(w.newPair(a, b))
	}
	p := w.newPair(a, b)
	wr, local, remote := p.request(qp.Write, size)
	w.expect(p.run(wr) == cq.Success && bytes.Equal(local.Bytes(), remote.Bytes()), "the fabric no longer works")
}

// wrapCounts takes a send queue's and a CQ's counts past a carry, where a torn reading is far off.
func (w *world) wrapCounts(p *pair) {
	for range 300 {
		w.expect(p.run(qp.SendWR{Opcode: qp.Nop, Signaled: true}) == cq.Success, "a NOP failed")
	}
}

// run posts one request and returns its status.
func (p *pair) run(wr qp.SendWR) cq.Status {
	w := p.from.world
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
	defer cancel()
	w.check(p.qp.PostSend(wr))
	c, err := p.completed.Wait(ctx)
	w.expect(err == nil || c.Status != cq.Success, "request of QP %v: %v", p.qp.Number(), err)
	return c.Status
}
