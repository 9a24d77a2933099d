package ring

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/mlx5"
)

// A SendQueue is a ring of 64-byte blocks, of which each WQE takes one or more. The
// driver fills blocks and stores the ring's new end in the doorbell record.
type SendQueue struct {
	queue
	fetched uint16 // blocks
}

// NewSendQueue returns the queue at m.
func NewSendQueue(m Memory, e *dma.Engine) *SendQueue {
	return &SendQueue{queue: queue{Memory: m, dma: e, bits: sendCount}}
}

// Reset returns to the first block, as the driver does when its QP is reset.
func (q *SendQueue) Reset() { q.fetched, q.record = 0, mlx5.DoorbellRecord{} }

// Waiting returns how many blocks were posted but not fetched when the doorbell
// record was last read.
func (q *SendQueue) Waiting() int { return int(q.record.SendBlocks() - q.fetched) }

// Counters returns how many blocks the card has fetched, and how many the driver had
// posted when the doorbell record was last read.
func (q *SendQueue) Counters() (fetched, posted uint16) { return q.fetched, q.record.SendBlocks() }

// Rewind has the blocks from an index on fetched again, since the driver may rewrite them.
func (q *SendQueue) Rewind(index uint16) { q.fetched = index }

// Fetch copies waiting blocks into scratch, which holds several WQEs of the
// largest size, and hands each WQE to take with the index at which it stood. A
// WQE whose size is impossible comes with whatever bytes there are.
func (q *SendQueue) Fetch(scratch []byte, take func(index uint16, wqe []byte)) *diag.Failure {
	waiting := q.Waiting()
	if waiting > q.Shape.Entries() {
		posted := q.record.SendBlocks()
		q.record.SetSendBlocks(q.fetched)
		return ErrWildDoorbell.Because(
			"the send doorbell record says %d, which is %d blocks ahead of the card in a ring of %d",
			posted, waiting, q.Shape.Entries())
	}
	blocks := scratch[:min(waiting*mlx5.BlockSize, len(scratch))]
	if failure := q.readEntries(uint32(q.fetched), blocks); failure != nil {
		q.record.SetSendBlocks(q.fetched)
		return failure
	}
	for len(blocks) > 0 {
		var ctrl mlx5.Ctrl
		ctrl.Decode(blocks)
		size := min(max(ctrl.Blocks(), 1)*mlx5.BlockSize, mlx5.MaxSendWQE)
		if size > len(blocks) {
			return q.fetchCut(scratch, blocks, take)
		}
		take(q.fetched, blocks[:size])
		q.fetched += uint16(size / mlx5.BlockSize)
		blocks = blocks[size:]
	}
	return nil
}

// fetchCut deals with a WQE of which only a part has been copied.
func (q *SendQueue) fetchCut(scratch, part []byte, take func(uint16, []byte)) *diag.Failure {
	blocks := len(part) / mlx5.BlockSize
	if q.Waiting() > blocks {
		return nil // scratch was full, and the next Fetch starts with this WQE
	}
	// The count ends within the WQE. It may only have fallen short.
	if failure := q.ReadRecord(); failure != nil {
		return failure
	}
	if q.Waiting() > blocks {
		return q.Fetch(scratch, take)
	}
	take(q.fetched, part)
	q.record.SetSendBlocks(q.fetched + uint16(blocks)) // even if the driver has taken its count back
	q.fetched += uint16(blocks)
	return nil
}
