package nic

import (
	"slices"
	"sync/atomic"
)

// A Register is a doorbell: words of shared memory that a driver writes after
// it has posted sends or armed a CQ. Writes overwrite each other, so the words
// serve only as a dirty flag, and the doorbell records of all the register's
// queues then say what has happened.
type Register struct {
	words []*uint64
	qps   []*pair
	cqs   []*CQ
}

// NewRegister returns the register made of words. They must stay mapped for as
// long as a queue uses it.
func NewRegister(words ...*uint64) *Register { return &Register{words: words} }

// Load returns how many queues share the register.
func (r *Register) Load() int { return len(r.qps) + len(r.cqs) }

func (r *Register) takeDirty() (dirty bool) {
	for _, word := range r.words {
		if atomic.LoadUint64(word) != 0 {
			atomic.StoreUint64(word, 0)
			dirty = true
		}
	}
	return dirty
}

// rewatch has the card look at r exactly while it serves a queue.
func (f *Fabric) rewatch(r *Register, added bool) {
	switch {
	case added && r.Load() == 1:
		f.registers = append(f.registers, r)
	case r.Load() == 0:
		f.registers = without(f.registers, r)
	}
}

func without[T comparable](list []T, item T) []T {
	i := slices.Index(list, item)
	return slices.Delete(list, i, i+1)
}

func (f *Fabric) scanRegisters() (rung bool) {
	for _, r := range f.registers {
		if r.takeDirty() {
			rung = true
			f.noteDoorbell()
			f.answerArming(r.cqs)
			f.answerSends(r.qps)
		}
	}
	return rung
}

func (f *Fabric) answerArming(cqs []*CQ) {
	if len(cqs) == 0 {
		return
	}
	f.Writer.Commit() // an event must not pass its CQE
	for _, c := range cqs {
		c.WantRecord(&f.records)
	}
	_, err := f.records.Read()
	for _, c := range cqs {
		if err == nil && c.AcceptRecord() == nil || c.ReadRecord() == nil {
			c.Notify()
		}
	}
}

func (f *Fabric) answerSends(qps []*pair) {
	for _, q := range qps {
		if !q.Listening() {
			continue
		}
		q.SendQueue.WantRecord(&f.records)
		if q.SendCQ.LooksFull() {
			q.SendCQ.WantRecord(&f.records) // mostly in the same page, so it comes free
		}
	}
	_, err := f.records.Read()
	for _, q := range qps {
		if err == nil && q.Listening() && q.SendCQ.LooksFull() {
			_ = q.SendCQ.AcceptRecord() // the next CQE meets any failure again
		}
	}
	for _, q := range qps {
		switch {
		case !q.Listening():
		case err == nil && q.SendQueue.AcceptRecord() == nil:
			q.Doorbell()
		default:
			q.Ring() // one at a time, so that only the unreadable one fails
		}
	}
}
