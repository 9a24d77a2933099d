package ring

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
)

// SendQueue is a ring of 64-byte blocks, of which each WQE takes one or more.
type SendQueue struct {
	queue
	fetched uint16 // blocks
}

// NewSendQueue returns the queue at m.
func NewSendQueue(m Memory) *SendQueue { return &SendQueue{queue: queue{Memory: m, bits: sendCount}} }

// Reset returns to the first block, as the driver does when its QP is reset.
func (q *SendQueue) Reset() { q.fetched, q.record = 0, mlx5.DoorbellRecord{} }

// Waiting returns how many blocks were posted but not fetched when the doorbell
// record was last read.
func (q *SendQueue) Waiting() int { return int(q.record.SendBlocks() - q.fetched) }

// Fetch copies waiting blocks into scratch, which holds several WQEs of the
// largest size, and hands each WQE to take with the index at which it stood. A
// WQE whose size is impossible comes with whatever bytes there are.
func (q *SendQueue) Fetch(scratch []byte, take func(index uint16, wqe []byte)) *diag.Failure {
	waiting := q.Waiting()
	if waiting > q.Shape.Entries() {
		posted := q.record.SendBlocks()
		q.record.SetSendBlocks(q.fetched)
		return ErrWildDoorbell.Because("the send doorbell record says %d, which is %d blocks ahead of the card in a ring of %d", posted, waiting, q.Shape.Entries())
	}
	room := scratch
	all := waiting*mlx5.BlockSize <= len(scratch)
	if all {
		scratch = scratch[:waiting*mlx5.BlockSize]
	}
	if failure := q.readEntries(uint32(q.fetched), scratch); failure != nil {
		q.record.SetSendBlocks(q.fetched)
		return failure
	}
	for len(scratch) > 0 {
		var ctrl mlx5.Ctrl
		ctrl.Decode(scratch)
		n := min(max(ctrl.Blocks(), 1)*mlx5.BlockSize, mlx5.MaxSendWQE)
		if n > len(scratch) && !all {
			break
		}
		if n > len(scratch) {
			// The count ends within a WQE. It may only have fallen short.
			before := q.Waiting()
			if failure := q.ReadRecord(); failure != nil {
				return failure
			}
			if q.Waiting() > before {
				return q.Fetch(room, take)
			}
		}
		n = min(n, len(scratch))
		take(q.fetched, scratch[:n])
		q.fetched += uint16(n / mlx5.BlockSize)
		scratch = scratch[n:]
	}
	return nil
}
