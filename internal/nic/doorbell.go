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

	armings  uint64 // how often it has rung for CQs
	withNews []*CQ  // those of cqs for which an arming may raise an event at once

	sweep

	latest uint64 // what was last written to it
}

// Load returns how many queues share the doorbell.
func (d *Doorbell) Load() int { return len(d.qps) + len(d.cqs) }

// The nil Doorbell is that of a queue whose driver calls the card instead.

func (d *Doorbell) addQP(q *QP) {
	if d != nil {
		q.doorbellSlot, d.qps = len(d.qps), append(d.qps, q)
		d.updatePollList(true)
	}
}

func (d *Doorbell) removeQP(q *QP) {
	if d != nil {
		last := d.qps[len(d.qps)-1]
		d.qps[q.doorbellSlot], last.doorbellSlot = last, q.doorbellSlot
		d.qps = slices.Delete(d.qps, len(d.qps)-1, len(d.qps))
		d.restartSweep()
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

// takeWrites clears the doorbell, and appends the last write to each of its words.
func (d *Doorbell) takeWrites(writes []uint64) []uint64 {
	for _, word := range d.words {
		if atomic.LoadUint64(word) != 0 {
			d.latest = atomic.SwapUint64(word, 0)
			writes = append(writes, d.latest)
		}
	}
	return writes
}

// namedQPs appends those of the doorbell's QPs that writes name.
func (d *Doorbell) namedQPs(due []*QP, writes []uint64) []*QP {
	for _, word := range writes {
		if q := d.card.QP(roce.QPN(ctrlOf(word).QPN)); q != nil && q.doorbell == d && !slices.Contains(due, q) {
			due = append(due, q)
		}
	}
	return due
}

// ctrlOf reads a send doorbell, which holds the start of a WQE's control segment.
func ctrlOf(word uint64) mlx5.Ctrl {
	var segment [mlx5.SegmentSize]byte
	binary.NativeEndian.PutUint64(segment[:], word)
	var ctrl mlx5.Ctrl
	ctrl.Decode(segment[:])
	return ctrl
}

// HasDoorbells reports whether PollDoorbells has any to poll.
func (c *Card) HasDoorbells() bool { return len(c.doorbells) > 0 }

// PollDoorbells answers the doorbells that have rung, and reports whether any had.
func (c *Card) PollDoorbells() (rung bool) {
	var scratch [2 * BlueFlamesPerUAR]uint64
	rested := c.engine.Timers.Now() >= c.restUntil
	for _, d := range c.doorbells {
		writes := d.takeWrites(scratch[:0])
		named := d.namedQPs(c.dueQPs[:0], writes)
		if len(writes) > 0 {
			rung = true
			d.answerArmings(writes)
			d.startSweep(len(writes), len(named))
		}
		if c.dueQPs = d.sweepOn(named, rested); len(c.dueQPs) > 0 {
			rung = true
			c.answerSends(c.dueQPs)
			clear(c.dueQPs)
		}
		if len(writes) > 0 && c.engine.QPObserver != nil {
			c.observeDoorbell(d)
		}
	}
	return rung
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
