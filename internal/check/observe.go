package check

import (
	"fmt"
	"maps"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// observer is a Checker as the card and the kernel call it: a transport.Observer and
// an ibcore.Observer.
type observer struct{ *Checker }

func (c observer) Calling(call ibcore.Call) { c.caller = call.Caller }

func (c observer) Created(it ibcore.Object) {
	p := c.process(it.Context().PID)
	if p == nil {
		return
	}
	c.startScans(p)
	switch o := it.(type) {
	case *ibcore.MR:
		c.addRegion(p, it, o.Key(), &o.Region)
	case *ibcore.Umem:
		c.addRegion(p, it, 0, &o.Region) // keys are made over it later
	case *ibcore.QP:
		if o.Creator == "" { // an XRC QP can be opened again
			o.Creator = c.creator(p)
		}
	case *ibcore.CQ:
		c.completionQueue(p, o.CQ.CQ).verbs = o
	}
}

func (c observer) Destroyed(it ibcore.Object, closing bool) {
	switch o := it.(type) {
	case *ibcore.MR:
		c.removeRegion(it, o.Region.Space)
		if !closing && c.process(it.Context().PID) != nil {
			c.findOrphans(o)
		}
	case *ibcore.Umem:
		c.removeRegion(it, o.Region.Space)
	case *ibcore.CQ:
		delete(c.cqs, o.CQ.CQ)
	}
}

func (c observer) Observes(q *transport.QP) bool { return c.qps[q] != nil }

func (c observer) Moving(card *transport.QP, to qp.State) {
	q := c.qps[card]
	switch {
	case q == nil && to != qp.Reset:
		c.addQP(card)
	case q != nil && (to == qp.Reset || to == qp.Error || to == qp.SQD):
		c.release(q.process)
		c.checkSize(q, q.recvCQ)
		if to == qp.Reset {
			c.forgetQP(q)
		}
	}
}

func (c *Checker) addQP(card *transport.QP) {
	p := c.process(card.PID())
	if p == nil {
		return
	}
	q := &queuePair{QP: card, process: p}
	if card.SendQueue != nil {
		q.sendCQ = c.completionQueue(p, card.SendCQ)
	}
	if r := card.Receiver; r != nil && r.CQ != nil {
		q.recvCQ, q.receiver = c.completionQueue(p, r.CQ), c.receiverOf(r.Queue)
		q.recvCQ.feed(q.receiver, +1)
	}
	c.qps[card] = q
	c.startScans(p)
}

func (c *Checker) forgetQP(q *queuePair) {
	q.process.buffers.forget(q)
	if q.sendCQ != nil {
		q.sendCQ.signalled -= q.signalled
	}
	if q.receiver != nil {
		q.recvCQ.feed(q.receiver, -1)
		if q.receiver.cqs == 0 {
			delete(c.receivers, q.receiver.queue)
		}
	}
	delete(c.qps, q.QP)
}

func (c observer) Fetched(card *transport.QP, w *mlx5.SendWQE) {
	q := c.qps[card]
	if q == nil || q.Attr.State != qp.RTS {
		return
	}
	c.goesOn(q)
	q.noteDepth(c.now())
	c.checkOrder(q, w)
	c.countSend(q, w)
	if q.process.pid != 0 { // the Go API calls Posted instead
		c.watchBuffers(q, w)
	}
	q.fetched++
	q.lastUnsignalled = w.Flags&mlx5.CtrlSignaled == 0
}

func (c observer) TookRecv(card *transport.QP, from *transport.Receiver, index uint16, list []mlx5.Data) {
	q := c.qps[card]
	if q == nil {
		return
	}
	c.goesOn(q)
	if q.receiver != nil && q.receiver.queue == from.Queue {
		c.checkRecvOverlap(q, index, list)
		c.countRecv(q)
	}
}

func (c observer) Completing(card *transport.QP, cq *ring.CQ, e mlx5.CQE) (held bool) {
	q := c.qps[card]
	if q == nil {
		return false
	}
	c.countCompletion(q, cq, &e)
	if c.holdBack(q, &e) {
		return true
	}
	c.release(q.process)
	switch e.Opcode {
	case mlx5.CQERequest, mlx5.CQERequestError:
		if q.process.pid != 0 { // the Go API calls Polled instead
			c.compareCovered(q, e.Counter)
		}
	default:
		c.compareOnNews(q.process, q.Number, nil)
	}
	return false
}

// transferred sees each piece of memory that the card reads or writes under a key.
func (c *Checker) transferred(t dma.Transfer) {
	s := c.spaces[t.Space]
	if s == nil {
		return
	}
	if s.stale > 0 {
		c.checkStale(s, &t)
	}
	if s.sanitized {
		c.checkShadow(s, &t)
	}
	if t.IsWrite {
		c.noteWrite(s.process, &t)
	}
}

// reportTransfer publishes a finding about an access. It names the access, and why follows that.
func (c *Checker) reportTransfer(t *dma.Transfer, what string, reason *diag.Reason, why string) {
	for _, card := range c.core.Cards() {
		if card.Name != t.By.Device || card.QP(t.By.QPN) == nil {
			continue
		}
		if q := c.qps[card.QP(t.By.QPN).QP]; q != nil {
			c.report(q, what, reason.Because("%s %s", c.describe(q, t), why))
		}
	}
}

// describe says who asked for an access, as far as the word before its bytes.
func (c *Checker) describe(q *queuePair, t *dma.Transfer) string {
	switch t.Role {
	case dma.Gather, dma.Scatter:
		verb, who := "reads", fmt.Sprintf("the receive of WQE %d, for a message from %s,", t.WQE, c.peerOf(q))
		if t.IsWrite {
			verb = "writes"
		}
		for w := range q.Sends() {
			if w.Index == t.WQE && w.Opcode.Fetches() == t.IsWrite {
				who = requestOf(w).String()
				break
			}
		}
		return fmt.Sprintf("under lkey %#x, %s %s", t.Key, who, verb)
	case dma.RemoteRead:
		return fmt.Sprintf("under rkey %#x, a READ by %s reads", t.Key, c.peerOf(q))
	case dma.Atomic:
		return fmt.Sprintf("under rkey %#x, an atomic by %s uses", t.Key, c.peerOf(q))
	}
	return fmt.Sprintf("under rkey %#x, a WRITE by %s writes", t.Key, c.peerOf(q))
}

func (c *Checker) peerOf(q *queuePair) string {
	gid, n := q.Attr.Address.GID, q.Attr.DestQP
	if n == 0 {
		return "a peer"
	}
	if card := c.core.CardAt(gid); card != nil && card.QP(n) != nil {
		return card.QP(n).Snapshot().String()
	}
	return fmt.Sprintf("QP %v at %v", n, gid)
}

// A hang is nothing happening, so only a look now and then can find one.
const scanEvery = 250 * time.Millisecond

// startScans leaves out the Go API, whose driver rings and arms by itself. So a virtual
// clock still stops when nothing is left to do.
func (c *Checker) startScans(p *process) {
	if p.pid != 0 && !c.scanTimer.Running() {
		c.scanTimer.Reset(scanEvery)
	}
}

func (c *Checker) scan() {
	for _, q := range c.qps {
		if q.process.pid != 0 {
			c.checkUnrung(q)
			c.checkSize(q, q.recvCQ)
		}
	}
	c.checkWaits()
	c.checkAcks()
	if c.forgetUnused() || len(c.ackWaits) > 0 {
		c.scanTimer.Reset(scanEvery)
	}
}

// forgetUnused drops what no object needs any more, so that a long run of many processes
// costs no more than a short one. It reports whether a program still has an object.
func (c *Checker) forgetUnused() (some bool) {
	cqs, processes := map[*completionQueue]bool{}, map[*process]bool{}
	for _, q := range c.qps {
		cqs[q.sendCQ], cqs[q.recvCQ], processes[q.process] = true, true, true
	}
	// The kernel does not tell of the end of a CQ that DEVX has made.
	maps.DeleteFunc(c.cqs, func(_ *ring.CQ, cq *completionQueue) bool { return cq.verbs == nil && !cqs[cq] })
	for _, cq := range c.cqs {
		processes[cq.process] = true
	}
	for _, s := range c.spaces {
		processes[s.process] = true
	}
	for pid, p := range c.processes {
		switch {
		case processes[p]:
			some = some || pid != 0
		case c.all:
			delete(c.processes, pid)
		default:
			p.program = program{}
		}
	}
	return some
}

func (c *Checker) now() time.Duration { return c.core.Timers.Now() }
