package ring

import (
	"iter"

	"github.com/rxed/rxed/mlx5"
)

// These let a checker look ahead of the card. Each works on a copy of its queue, so
// the card learns nothing that no doorbell has told it.

// PeekRecord returns the doorbell record as it is now.
func (q *queue) PeekRecord() (record mlx5.DoorbellRecord, ok bool) {
	peek := *q
	failure := peek.ReadRecord()
	return peek.record, failure == nil
}

// PeekCtrl returns what stands at an index of the ring, taken as a control segment.
func (q *SendQueue) PeekCtrl(index uint16) (ctrl mlx5.Ctrl, ok bool) {
	var raw [mlx5.SegmentSize]byte
	failure := q.readEntries(uint32(index), raw[:])
	ctrl.Decode(raw[:])
	return ctrl, failure == nil
}

// Unfetched yields the WQEs that have been posted and that the card has not fetched.
func (q *SendQueue) Unfetched() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		peek := *q
		if peek.ReadRecord() != nil || peek.Waiting() == 0 || peek.Waiting() > q.Shape.Entries() {
			return
		}
		more := true
		// A failure ends the WQEs, and the card meets it when it comes that far.
		_ = peek.Fetch(make([]byte, peek.Waiting()*mlx5.BlockSize+mlx5.MaxSendWQE), func(_ uint16, wqe []byte) {
			more = more && yield(wqe)
		})
	}
}

// Untaken yields the counter and the segments of each WQE that waits for a message.
func (q *RecvQueue) Untaken() iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		peek := *q
		if q.Shape.Entries() == 0 || peek.ReadRecord() != nil || peek.Waiting() == 0 {
			return
		}
		peek.Limit, peek.ahead = 0, make([]byte, q.Shape.Size())
		peek.aheadAt, peek.aheadFor = 0, min(peek.Waiting(), q.Shape.Entries())
		if peek.readEntries(0, peek.ahead) != nil {
			return
		}
		for peek.aheadFor > 0 {
			counter, segments, _ := peek.Take() // all of the ring has been read
			if !yield(counter, segments) {
				return
			}
		}
	}
}

// PeekUnpolled is Unpolled by the record as it is now.
func (c *CQ) PeekUnpolled() int {
	record, _ := c.PeekRecord() // after a failure, the last one that was read
	return c.unpolledBy(record)
}

// Armed reports whether the CQ was waiting to raise an event when its record was last read.
func (c *CQ) Armed() bool {
	arm, ok := c.record.Arm()
	return c.notify != nil && ok && arm.Sequence == c.events&3
}
