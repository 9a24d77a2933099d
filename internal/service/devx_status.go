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
			byNumber(s.QPs, o.Number, QPStatus.number).DEVX = true
		case *nic.CQ:
			s.cq(o.Number).DEVX = true
		case *nic.SRQ:
			byNumber(s.SRQs, o.Number, SRQStatus.number).DEVX = true
		}
	}
}

func (s *CardStatus) cq(number uint32) *CQStatus {
	return byNumber(s.CQs, number, CQStatus.number)
}

// byNumber returns an item of a sorted list, or a spare one if it is newer than the list.
func byNumber[T any](sorted []T, number uint32, numberOf func(T) uint32) *T {
	i, ok := slices.BinarySearchFunc(sorted, number, func(it T, n uint32) int { return cmp.Compare(numberOf(it), n) })
	if !ok {
		return new(T)
	}
	return &sorted[i]
}
