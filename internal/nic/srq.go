package nic

import (
	"fmt"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
)

var errSRQLimit = &diag.Reason{Name: "bad_srq_limit", Errno: syscall.EINVAL}

// SRQConfig describes an SRQ to create.
type SRQConfig struct {
	ring.Memory
	OnEvent func(diag.Async)

	// An SRQ in an XRC domain completes its own receives.
	XRCD      *XRCD
	CQ        *CQ
	UserIndex uint32
}

// SRQ is a shared receive queue.
type SRQ struct {
	object
	transport.Receiver
	domain *domain
}

// CreateSRQ returns a new SRQ.
func (pd *PD) CreateSRQ(config SRQConfig) (*SRQ, error) {
	c, needs := pd.ctx, []Object{pd}
	if config.XRCD != nil {
		needs = append(needs, config.XRCD, config.CQ)
	}
	if err := c.admit(kindSRQ, needs...); err != nil {
		return nil, err
	}
	switch entries, stride := config.Shape.Entries(), config.Shape.Stride(); {
	case entries == 0 || entries > MaxSRQWRs+1:
		return nil, errTooLarge.Because("a ring of %d entries; max_wr must be from 1 to max_srq_wr, %d", entries, MaxSRQWRs)
	case stride <= mlx5.SRQLinkSize || stride > MaxRecvWQE:
		return nil, errTooLarge.Because("entries of %d bytes; max_sge must be from 1 to max_srq_sge, %d", stride, MaxSRQSGEs)
	}
	pins, err := c.checkRings(&config.Memory)
	if err != nil {
		return nil, err
	}
	s := &SRQ{Receiver: transport.Receiver{
		Queue: ring.NewRecvQueue(config.Memory, true), Shared: true, Number: c.Device.number(kindSRQ), PD: pd.Number,
	}}
	s.Queue.OnLimit = func() { c.Device.fabric.Later(func() { config.OnEvent(diag.SRQLimitReached) }) }
	if config.XRCD != nil {
		s.CQ, s.UserIndex, s.domain = config.CQ.CQ, config.UserIndex, config.XRCD.domain
		s.domain.srqs[s.Number] = s
	}
	c.adopt(s, kindSRQ, needs...)
	s.repin(pins...)
	return s, nil
}

// Limit returns the level at which the SRQ is armed, or 0.
func (s *SRQ) Limit() int { return s.Queue.Limit }

// Arm asks for one event when a receive leaves fewer than limit in the SRQ.
func (s *SRQ) Arm(limit int) error {
	if err := s.ctx.checkOwn(s); err != nil {
		return err
	}
	if size := s.Queue.Shape.Entries() - 1; limit < 0 || limit > size {
		return errSRQLimit.Because("srq_limit is %d, but the SRQ holds %d", limit, size)
	}
	s.Queue.Limit = limit
	return nil
}

func (s *SRQ) String() string { return fmt.Sprintf("SRQ %#x", s.Number) }

func (s *SRQ) release() {
	if s.domain == nil {
		return
	}
	delete(s.domain.srqs, s.Number)
	// A QP of another process may be in the middle of a message for it.
	for _, q := range s.domain.qps {
		q.Forget(&s.Receiver)
	}
}
