package nic

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/rxed/rxed/internal/sliceutil"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// A Doorbell is a register in a UAR, which a driver writes after it has posted sends
// or armed a CQ. A real card sees each write. rxed can only poll, and writes overwrite
// each other. So the register serves just as a flag, and the doorbell records of all
// the queues that share it then say what has happened.
type Doorbell struct {
	card  *Card
	words []*uint64
	qps   []*QP
	cqs   []*CQ

	// A ring starts a sweep through qps, which may take several polls.
	sweepAt, unswept int

	latest uint64 // what was last written to it
}

// sweepStep is how many QPs' records one poll reads for one doorbell. It keeps a busy QP
// from waiting for thousands of idle ones.
const sweepStep = 32

// Load returns how many queues share the doorbell.
func (d *Doorbell) Load() int { return len(d.qps) + len(d.cqs) }

// The nil Doorbell is that of a queue whose driver calls the card instead.

func (d *Doorbell) addQP(q *QP) {
	if d != nil {
		d.qps = append(d.qps, q)
		d.updatePollList(true)
	}
}

func (d *Doorbell) removeQP(q *QP) {
	if d != nil {
		d.qps = sliceutil.Without(d.qps, q)
		if d.unswept > 0 {
			d.unswept = len(d.qps) // the others have moved
		}
		d.updatePollList(false)
	}
}

func (d *Doorbell) addCQ(cq *CQ) {
	if d != nil {
		d.cqs = append(d.cqs, cq)
		d.updatePollList(true)
	}
}

func (d *Doorbell) removeCQ(cq *CQ) {
	if d != nil {
		d.cqs = sliceutil.Without(d.cqs, cq)
		d.updatePollList(false)
	}
}

// updatePollList has the card look at d exactly while it serves a queue.
func (d *Doorbell) updatePollList(added bool) {
	c := d.card
	switch {
	case added && d.Load() == 1:
		c.doorbells = append(c.doorbells, d)
	case d.Load() == 0:
		c.doorbells = sliceutil.Without(c.doorbells, d)
	}
}

// takeRing reports whether the doorbell has rung, and clears it. It appends to due the
// QPs that the last writes name.
func (d *Doorbell) takeRing(due []*QP) (_ []*QP, rung bool) {
	for _, word := range d.words {
		if atomic.LoadUint64(word) == 0 {
			continue
		}
		rung = true
		d.latest = atomic.SwapUint64(word, 0)
		q := d.card.QP(roce.QPN(ctrlOf(d.latest).QPN))
		if q != nil && q.doorbell == d && !slices.Contains(due, q) {
			due = append(due, q)
		}
	}
	return due, rung
}

// ctrlOf reads a send doorbell, which holds the start of a WQE's control segment.
func ctrlOf(word uint64) mlx5.Ctrl {
	var segment [mlx5.SegmentSize]byte
	binary.NativeEndian.PutUint64(segment[:], word)
	var ctrl mlx5.Ctrl
	ctrl.Decode(segment[:])
	return ctrl
}

// sweep appends the next few QPs, whose writes a later one may have hidden.
func (d *Doorbell) sweep(due []*QP) []*QP {
	named := due
	for range min(d.unswept, sweepStep) {
		d.sweepAt %= len(d.qps)
		if q := d.qps[d.sweepAt]; !slices.Contains(named, q) {
			due = append(due, q)
		}
		d.sweepAt++
		d.unswept--
	}
	return due
}

// HasDoorbells reports whether PollDoorbells has any to poll.
func (c *Card) HasDoorbells() bool { return len(c.doorbells) > 0 }

// PollDoorbells answers the doorbells that have rung, and reports whether any had.
func (c *Card) PollDoorbells() (rung bool) {
	for _, d := range c.doorbells {
		due, isNew := d.takeRing(c.dueQPs[:0])
		if isNew {
			c.answerArming(d.cqs)
			d.unswept = len(d.qps)
		}
		rung = rung || isNew || d.unswept > 0
		if d.unswept > 0 {
			c.dueQPs = d.sweep(due)
			c.answerSends(c.dueQPs)
			clear(c.dueQPs)
		}
		if isNew && c.engine.QPObserver != nil {
			c.observeDoorbell(d)
		}
	}
	return rung
}

func (c *Card) answerArming(cqs []*CQ) {
	if len(cqs) == 0 {
		return
	}
	c.engine.Writer.Commit() // an event must not pass its CQE
	for _, cq := range cqs {
		cq.WantRecord()
	}
	_, err := c.engine.DMA.Fill()
	for _, cq := range cqs {
		// After a failure they are read one at a time, so that only the unreadable one suffers.
		if err == nil && cq.AcceptRecord() == nil || cq.ReadRecord() == nil {
			cq.Notify()
		}
	}
}

func (c *Card) answerSends(qps []*QP) {
	for _, q := range qps {
		if !q.AcceptsDoorbells() {
			continue
		}
		q.SendQueue.WantRecord()
		if q.SendCQ.LooksFull() {
			q.SendCQ.WantRecord() // mostly in the same page, so it comes free
		}
	}
	_, err := c.engine.DMA.Fill()
	for _, q := range qps {
		if err == nil && q.AcceptsDoorbells() && q.SendCQ.LooksFull() {
			_ = q.SendCQ.AcceptRecord() // the next CQE meets any failure again
		}
	}
	for _, q := range qps {
		if err == nil && q.AcceptsDoorbells() && q.SendQueue.AcceptRecord() == nil {
			q.ProcessDoorbell()
		} else {
			q.ReadDoorbellRecord()
		}
	}
}
