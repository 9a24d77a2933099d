package service

import (
	"cmp"
	"slices"

	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
)

// UmemStatus is memory that a program has registered for its DEVX commands.
type UmemStatus struct {
	ID     uint32 `json:"id"`
	PID    int    `json:"pid"`
	Addr   uint64 `json:"addr"`
	Length uint64 `json:"length"`
}

// TargetStatus is what only a DCT has.
type TargetStatus struct {
	Connections   int    `json:"connections"`
	KeyViolations uint32 `json:"key_violations"`
}

// noteDevx lists a umem, and marks a queue that a DEVX command has made.
func (s *CardStatus) noteDevx(o ibcore.Object) {
	switch o := o.(type) {
	case *ibcore.Umem:
		s.Umems = append(s.Umems, UmemStatus{o.Number, o.Context().PID, o.Region.Addr, o.Region.Len})
	case *ibcore.DevxObject:
		switch o.OnCard().(type) {
		case *nic.QP:
			byNumber(s.QPs, o.Number, func(q QPStatus) uint32 { return uint32(q.QPN) }).DEVX = true
		case *nic.CQ:
			s.cq(o.Number).DEVX = true
		case *nic.SRQ:
			byNumber(s.SRQs, o.Number, func(srq SRQStatus) uint32 { return srq.SRQN }).DEVX = true
		}
	}
}

func (s *CardStatus) cq(number uint32) *CQStatus {
	return byNumber(s.CQs, number, func(cq CQStatus) uint32 { return cq.CQN })
}

// byNumber returns an item that a sorted list is known to hold.
func byNumber[T any](sorted []T, number uint32, numberOf func(T) uint32) *T {
	i, _ := slices.BinarySearchFunc(sorted, number, func(it T, n uint32) int { return cmp.Compare(numberOf(it), n) })
	return &sorted[i]
}
