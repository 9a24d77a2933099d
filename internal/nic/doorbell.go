package nic

import (
	"sync/atomic"

	"github.com/rxed/rxed/internal/sliceutil"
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
}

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

// takeRing reports whether the doorbell has rung, and clears it.
func (d *Doorbell) takeRing() (rung bool) {
	for _, word := range d.words {
		if atomic.LoadUint64(word) != 0 {
			atomic.StoreUint64(word, 0)
			rung = true
		}
	}
	return rung
}

// HasDoorbells reports whether PollDoorbells has any to poll.
func (c *Card) HasDoorbells() bool { return len(c.doorbells) > 0 }

// PollDoorbells answers the doorbells that have rung, and reports whether any had.
func (c *Card) PollDoorbells() (rung bool) {
	for _, d := range c.doorbells {
		if d.takeRing() {
			rung = true
			c.answerArming(d.cqs)
			c.answerSends(d.qps)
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
