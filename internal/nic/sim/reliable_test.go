package sim

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

// reliable is one direction of an RC or XRC connection, or a DCI. Its model is that each
// request acts once, at the moment when it is posted.
type reliable struct {
	*node
	qp   *rxe.QP
	srqs []uint32
	dcts []qp.Destination

	target *rxe.MR // at the responder
	model  []byte

	// A window onto the target is bound by the other direction, and invalidated by this one.
	reverse    *reliable
	window     *rxe.MW
	windowKey  uint32 // while it is open
	windowBusy bool

	nextID      uint64
	outstanding []request
	arrivals    []arrival
}

type request struct {
	wr       qp.SendWR
	buffer   *buffer
	fetches  []byte
	from, to int // what it reads of the target
}

// arrival is what a receive's completion must show.
type arrival struct {
	want cq.Completion
	data []byte
}

func (w *world) connectReliably(kind qp.Type, a, b *node) {
	there := w.newReliable(kind, a, b)
	if kind == qp.XRCSend {
		domain := must(b.device.AllocXRCD())
		responder := must(domain.CreateQP())
		for range 2 {
			there.srqs = append(there.srqs,
				b.createSRQ(rxe.SRQConfig{XRCD: domain, CQ: b.cq}).queue.(*rxe.SRQ).Number())
		}
		w.bringUp(there.qp, responder)
		b.receivers[responder.Number()] = there.received
		return
	}
	back := w.newReliable(kind, b, a)
	w.bringUp(there.qp, back.qp)
	there.reverse, back.reverse = back, there
	b.receivers[back.qp.Number()], a.receivers[there.qp.Number()] = there.received, back.received
}

func (w *world) newReliable(kind qp.Type, from, to *node) *reliable {
	r := &reliable{node: from, qp: from.createQP(kind, 2+w.IntN(30), 1+w.IntN(8)), window: must(to.pd.AllocMW())}
	r.model = w.bytes(2 * from.longest())
	r.target = to.register(bytes.Clone(r.model), everyRight)
	from.senders[r.qp.Number()] = r.completed
	w.flows = append(w.flows, r)
	return r
}

func (r *reliable) post(last bool) {
	room := r.qp.Caps().SendWRs - len(r.outstanding)
	if n := len(r.outstanding); room == 0 || last && (n == 0 || r.outstanding[n-1].wr.Signaled) {
		return
	}
	r.nextID++
	req := request{
		wr: qp.SendWR{ID: r.nextID, Opcode: qp.Nop, Signaled: last || room == 1 || r.oneIn(3), Solicited: r.oneIn(4)},
	}
	if len(r.srqs) > 0 {
		req.wr.SRQ = r.srqs[r.IntN(len(r.srqs))]
	}
	if len(r.dcts) > 0 {
		req.wr.To = r.dcts[r.IntN(len(r.dcts))]
	}
	if !last {
		[]func(*request){r.send, r.send, r.write, r.write, r.read, r.read, r.atomic, r.bind}[r.IntN(8)](&req)
	}
	if req.buffer != nil {
		req.wr.SGEs = req.buffer.sges
	}
	r.outstanding = append(r.outstanding, req)
	r.check(r.qp.PostSend(req.wr))
}

// carry gives a request random data, inline or from memory.
func (r *reliable) carry(req *request) []byte {
	data := r.bytes(r.length(r.longest()))
	if len(data) <= r.qp.Caps().Inline && r.oneIn(2) {
		req.wr.Inline = data
	} else {
		req.buffer = r.newBuffer(len(data), 1+r.IntN(maxSGEs)).fill(data)
	}
	return data
}

func (r *reliable) send(req *request) {
	wr, data := &req.wr, r.carry(req)
	want := cq.Completion{Opcode: cq.Recv, Len: uint32(len(data)), Solicited: wr.Solicited}
	wr.Opcode = qp.Send
	switch {
	case r.windowKey != 0 && r.oneIn(3):
		wr.Opcode, wr.InvalidateRKey, want.InvalidatedRKey, r.windowKey = qp.SendInvalidate, r.windowKey, r.windowKey, 0
	case r.oneIn(2):
		wr.Opcode, wr.Imm = qp.SendImm, r.Uint32()
		want.HasImm, want.Imm = true, wr.Imm
	}
	r.arrivals = append(r.arrivals, arrival{want, data})
}

func (r *reliable) write(req *request) {
	wr, data := &req.wr, r.carry(req)
	at := r.IntN(len(r.model) - len(data))
	wr.Opcode, wr.Remote, wr.Fence = qp.Write, r.target.Remote(at), r.beingRead(at, len(data))
	if r.windowKey != 0 {
		wr.Remote.RKey = r.windowKey
	}
	copy(r.model[at:], data)
	if r.oneIn(3) {
		wr.Opcode, wr.Imm = qp.WriteImm, r.Uint32()
		r.arrivals = append(r.arrivals, arrival{
			want: cq.Completion{
				Opcode: cq.RecvWriteImm, Len: uint32(len(data)), Solicited: wr.Solicited, HasImm: true, Imm: wr.Imm,
			},
		})
	}
}

// beingRead reports whether a change needs a fence: without one it may pass a READ.
func (r *reliable) beingRead(at, n int) bool {
	return slices.ContainsFunc(r.outstanding, func(o request) bool { return at < o.to && o.from < at+n })
}

func (r *reliable) read(req *request) {
	n := r.length(r.longest())
	req.from = r.IntN(len(r.model) - n)
	req.to = req.from + n
	req.wr.Opcode, req.wr.Remote = qp.Read, r.target.Remote(req.from)
	req.buffer, req.fetches = r.newBuffer(n, 1+r.IntN(maxSGEs)), bytes.Clone(r.model[req.from:req.to])
}

func (r *reliable) atomic(req *request) {
	const size = 8
	wr, at := &req.wr, r.IntN(4)*size
	word := r.model[at : at+size]
	wr.Remote, wr.Fence = r.target.Remote(at), r.beingRead(at, size)
	req.buffer, req.fetches = r.newBuffer(size, 1), bytes.Clone(word)
	old := binary.NativeEndian.Uint64(word)
	switch r.IntN(3) {
	case 0:
		wr.Opcode, wr.Compare, wr.Swap = qp.CompareSwap, old+1, r.Uint64()
	case 1:
		wr.Opcode, wr.Compare, wr.Swap = qp.CompareSwap, old, r.Uint64()
		binary.NativeEndian.PutUint64(word, wr.Swap)
	default:
		wr.Opcode, wr.Add = qp.FetchAdd, r.Uint64()
		binary.NativeEndian.PutUint64(word, old+wr.Add)
	}
}

// bind opens the other direction's window, or else leaves the request a NOP.
func (r *reliable) bind(req *request) {
	if other := r.reverse; other != nil && !other.windowBusy {
		other.windowBusy, req.wr.Opcode = true, qp.BindWindow
		req.wr.Binding = qp.Binding{
			RKey: other.window.NextRKey(), Region: other.target.SGE(0, len(other.model)), Access: qp.RemoteWrite,
		}
	}
}

// completed ends the oldest signalled request, and those before it.
func (r *reliable) completed(c *cq.Completion) {
	n := slices.IndexFunc(r.outstanding, func(o request) bool { return o.wr.Signaled })
	r.expect(n >= 0 && r.outstanding[n].wr.ID == c.ID, "QP %v completed request %d out of turn", c.QPN, c.ID)
	for _, req := range r.outstanding[:n+1] {
		if req.fetches != nil {
			got, clean := req.buffer.take(len(req.fetches))
			r.expect(clean && bytes.Equal(got, req.fetches),
				"%v %d of QP %v fetched the wrong bytes", req.wr.Opcode, req.wr.ID, c.QPN)
		}
		if req.buffer != nil {
			r.check(req.buffer.mr.Close())
		}
		if req.wr.Opcode == qp.BindWindow {
			r.reverse.windowKey = req.wr.Binding.RKey
		}
	}
	r.outstanding = r.outstanding[n+1:]
}

func (r *reliable) received(c *cq.Completion, b *buffer) {
	r.expect(len(r.arrivals) > 0, "QP %v received what was never sent: %+v", c.QPN, *c)
	next := r.arrivals[0]
	next.want.ID, next.want.QPN, next.want.SrcQP = c.ID, c.QPN, r.qp.Number()
	r.expect(*c == next.want, "received %+v, not %+v", *c, next.want)
	got, clean := b.take(len(next.data))
	r.expect(clean && bytes.Equal(got, next.data), "QP %v received the wrong bytes", c.QPN)
	r.arrivals, r.windowBusy = r.arrivals[1:], r.windowBusy && c.InvalidatedRKey == 0
}

func (r *reliable) finished() bool { return len(r.outstanding) == 0 && len(r.arrivals) == 0 }

func (r *reliable) verify() {
	r.expect(bytes.Equal(r.target.Bytes(), r.model),
		"the memory that QP %v wrote differs from the model", r.qp.Number())
	r.expect(r.qp.Query().State == qp.RTS, "QP %v has left RTS", r.qp.Number())
}
