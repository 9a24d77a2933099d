// Package ring is the card's side of the queues that it shares with a driver.
//
// Each queue is a ring of entries in the program's memory, with a doorbell record
// beside it. In a send queue or a receive queue, the driver writes work queue entries
// (WQEs) and counts them in the record; the card reads up to that count. In a
// completion queue (CQ), the card writes completion queue entries (CQEs), and the
// driver counts those that it has polled.
//
// The program may change its memory at any moment. So everything is copied once,
// and only the copy is checked and used.
//
// Start with SendQueue.Fetch, and then CQ.Push.
package ring

import (
	"errors"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/mlx5"
)

// The ways in which a queue breaks.
var (
	ErrUnreadable   = &diag.Reason{Name: "ring_unreadable", Fix: "destroy a queue before its memory is unmapped"}
	ErrWildDoorbell = &diag.Reason{Name: "wild_doorbell"}
	ErrOverrun      = &diag.Reason{
		Name: "cq_overrun",
		Fix:  "give the CQ room for every request that can be outstanding on its QPs, or poll it sooner",
	}
)

// Memory is where a queue lies.
type Memory struct {
	Space  mem.Space
	Buffer uint64
	Record uint64 // the doorbell record
	Shape  mlx5.Ring
}

// queue is what every ring has.
type queue struct {
	Memory
	dma     *dma.Engine
	bits    countBits
	record  mlx5.DoorbellRecord // as last believed
	reading mlx5.DoorbellRecord // as last copied, and perhaps torn
}

// readEntries fills b from the entry at counter on, round the end of the ring.
func (q *queue) readEntries(counter uint32, b []byte) *diag.Failure {
	return q.read("ring", q.Buffer, q.Shape.Size(), q.Shape.Offset(counter), b)
}

func (q *queue) read(what string, base uint64, size, offset int, into []byte) *diag.Failure {
	switch addr, err := q.dma.ReadRing(q.Space, base, size, offset, into); {
	case err == nil:
		return nil
	case errors.Is(err, mem.ErrGone):
		return dma.FailureOf(err)
	default:
		return ErrUnreadable.Because("the %s at %#x is %v", what, addr, err)
	}
}
