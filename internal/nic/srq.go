package nic

import (
	"fmt"
	"iter"
	"maps"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
)

var errSRQLimit = &diag.Reason{Name: "bad_srq_limit", Errno: syscall.EINVAL}

// SRQContext describes an SRQ.
type SRQContext struct {
	ring.Memory
	PD     *PD
	Events EventSink
	// Cyclic has the card take its entries in order, and not by their links.
	Cyclic bool

	// An SRQ in an XRC domain completes its own receives.
	XRCD      *XRCD
	CQ        *CQ
	UserIndex uint32
}

// An SRQ is a shared receive queue: one pool of buffers for the messages of many QPs.
type SRQ struct {
	Resource
	transport.Receiver
	xrcd *XRCD
}

// CreateSRQ returns a new SRQ.
func (c *Card) CreateSRQ(o *Owner, context SRQContext) (*SRQ, error) {
	needs := []Object{context.PD}
	if context.XRCD != nil {
		needs = append(needs, context.CQ)
	}
	if err := c.checkCreate(o, needs...); err != nil {
		return nil, err
	}
	switch entries, stride := context.Shape.Entries(), context.Shape.Stride(); {
	case entries == 0 || entries > MaxSRQWRs+1:
		return nil, errTooLarge.Because(
			"a ring of %d entries; max_wr must be from 1 to max_srq_wr, %d", entries, MaxSRQWRs)
	case stride <= mlx5.SRQLinkSize || stride > MaxRecvWQE:
		return nil, errTooLarge.Because(
			"entries of %d bytes; max_sge must be from 1 to max_srq_sge, %d", stride, MaxSRQSGEs)
	}
	s := &SRQ{xrcd: context.XRCD}
	number, err := c.srqs.add(c.Name, s)
	if err != nil {
		return nil, err
	}
	s.Receiver = transport.Receiver{
		Queue:  ring.NewRecvQueue(context.Memory, &c.engine.DMA, true),
		Shared: true, Number: number, PD: context.PD.Number,
	}
	s.Queue.Cyclic = context.Cyclic
	s.Queue.OnLimit = func() { c.engine.AfterCommit(func() { raise(context.Events, diag.SRQLimitReached, number) }) }
	s.release = func() { c.destroySRQ(s) }
	s.init(s, o, needs...)
	if s.xrcd != nil {
		s.CQ, s.UserIndex = context.CQ.CQ, context.UserIndex
		s.xrcd.srqs[number] = s
		s.Need(s.xrcd)
	}
	return s, nil
}

// FindSRQ returns o's SRQ of a number.
func (c *Card) FindSRQ(o *Owner, number uint32) (*SRQ, error) { return c.srqs.find(o, number) }

// EachSRQ yields the card's SRQs in no order. They may come and go meanwhile.
func (c *Card) EachSRQ() iter.Seq[*SRQ] { return maps.Values(c.srqs.objects) }

// SRQs returns all the card's SRQs by number.
func (c *Card) SRQs() []*SRQ { return c.srqs.sorted() }

// Limit returns the level at which the SRQ is armed, or 0.
func (s *SRQ) Limit() int { return s.Queue.Limit }

// Arm asks for one event when a receive leaves fewer than limit in the SRQ.
func (s *SRQ) Arm(limit int) error {
	if err := s.owner.Check(s); err != nil {
		return err
	}
	if size := s.Queue.Shape.Entries() - 1; limit < 0 || limit > size {
		return errSRQLimit.Because("srq_limit is %d, but the SRQ holds %d", limit, size)
	}
	s.Queue.Limit = limit
	return nil
}

func (s *SRQ) String() string { return fmt.Sprintf("SRQ %#x", s.Number) }

func (c *Card) destroySRQ(s *SRQ) {
	c.srqs.remove(s.Number)
	if s.xrcd != nil {
		s.xrcd.removeSRQ(s)
	}
}
