// Package ring is the card's side of the queues that a driver shares with it:
// send queues, receive queues, SRQs and CQs.
//
// Their memory is the application's, and may change at any moment. Everything
// is copied once, and only the copy is checked and used.
package ring

import (
	"errors"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/mlx5"
)

// The ways in which a queue breaks.
var (
	ErrUnreadable   = &diag.Reason{Name: "ring_unreadable", Fix: "destroy a queue before its memory is unmapped"}
	ErrWildDoorbell = &diag.Reason{Name: "wild_doorbell"}
	ErrProcessGone  = &diag.Reason{Name: "process_gone", Routine: true}
	ErrOverrun      = &diag.Reason{Name: "cq_overrun", Fix: "give the CQ room for every request that can be outstanding on its QPs, or poll it sooner"}
)

// Memory is where a queue lies.
type Memory struct {
	Space  mem.Space
	Buffer uint64
	Record uint64 // the doorbell record
	Shape  mlx5.Ring
}

// Check reports whether the queue's memory could be pinned.
func (m *Memory) Check() error {
	return errors.Join(
		m.Space.Check(m.Buffer, uint64(m.Shape.Size()), true),
		m.Space.Check(m.Record, uint64(len(mlx5.DoorbellRecord{})), true),
	)
}

// queue is what every ring has.
type queue struct {
	Memory
	bits    countBits
	record  mlx5.DoorbellRecord // as last believed
	reading mlx5.DoorbellRecord // as last copied, and perhaps torn
	spans   [2]mem.Span         // scratch
}

// readEntries fills b from the entry at counter on, round the end of the ring.
func (q *queue) readEntries(counter uint32, b []byte) *diag.Failure {
	offset := q.Shape.Offset(counter)
	n := min(len(b), q.Shape.Size()-offset)
	q.spans = [2]mem.Span{{Addr: q.Buffer + uint64(offset), Data: b[:n]}, {Addr: q.Buffer, Data: b[n:]}}
	return q.read("ring", q.spans[:])
}

func (q *queue) read(what string, spans []mem.Span) *diag.Failure {
	switch i, err := q.Space.Read(spans); {
	case err == nil:
		return nil
	case errors.Is(err, mem.ErrGone):
		return ErrProcessGone.Because("%v", err)
	default:
		return ErrUnreadable.Because("the %s at %#x is %v", what, spans[i].Addr, err)
	}
}
