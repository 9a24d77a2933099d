package nic

import (
	"encoding/binary"
	"slices"

	"github.com/rxed/rxed/internal/sliceutil"
)

// All the CQs of a context share the doorbell for arming, and any ring may have hidden that
// of another CQ. Where they are few, the card reads all their records. Where they are many, it
// reads those for which an event may be due. The others can wait until they get a CQE.
const fewCQs = 32

// armingState is what a doorbell knows of one of its CQs.
type armingState struct {
	doorbellSlot int    // in cqs
	listed       bool   // in withNews
	armingsSeen  uint64 // the doorbell's armings when the record was last read
}

func (d *Doorbell) addCQ(cq *CQ) {
	if d != nil {
		cq.doorbellSlot, d.cqs = len(d.cqs), append(d.cqs, cq)
		cq.armingsSeen, cq.BeforeNews = d.armings, func() { d.expectNews(cq) }
		d.updatePollList(true)
	}
}

func (d *Doorbell) removeCQ(cq *CQ) {
	if d == nil {
		return
	}
	last := d.cqs[len(d.cqs)-1]
	d.cqs[cq.doorbellSlot], last.doorbellSlot = last, cq.doorbellSlot
	d.cqs = slices.Delete(d.cqs, len(d.cqs)-1, len(d.cqs))
	if cq.listed {
		d.withNews = sliceutil.Without(d.withNews, cq)
	}
	cq.BeforeNews = nil
	d.updatePollList(false)
}

// expectNews catches up with the armings of a CQ that is about to get a CQE.
func (d *Doorbell) expectNews(cq *CQ) {
	if cq.armingsSeen != d.armings {
		cq.armingsSeen = d.armings
		_ = cq.RefreshRecord() // an unreadable record arms nothing
	}
	d.list(cq)
}

func (d *Doorbell) list(cq *CQ) {
	if !cq.listed {
		cq.listed, d.withNews = true, append(d.withNews, cq)
	}
}

// answerArmings acts on a ring, of which writes is all that is left.
func (d *Doorbell) answerArmings(writes []uint64) {
	if len(d.cqs) == 0 {
		return
	}
	for _, word := range writes {
		if cq := d.card.cqs.objects[cqNamedBy(word)]; cq != nil && cq.doorbell == d {
			d.list(cq)
		}
	}
	due := d.withNews
	if len(d.cqs) <= fewCQs {
		due = d.cqs
	}
	d.armings++
	for _, cq := range due {
		cq.armingsSeen = d.armings
	}
	d.card.answerArming(due)
	d.withNews = slices.DeleteFunc(d.withNews, func(cq *CQ) bool {
		cq.listed = cq.HasNews()
		return !cq.listed
	})
}

// cqNamedBy reads an arming doorbell, which holds the record's arming and then the CQ's number.
func cqNamedBy(word uint64) uint32 {
	var doorbell [8]byte
	binary.NativeEndian.PutUint64(doorbell[:], word)
	return binary.BigEndian.Uint32(doorbell[4:]) & lastNumber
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
