package ring

import (
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/mlx5"
)

// prefetchSize is how much of a receive ring is read at once. It is most of what
// an idle QP costs.
const prefetchSize = 1024

// A RecvQueue holds the buffers that messages land in. A QP's own is taken in order.
// In a shared receive queue (SRQ) receives end out of order, so each entry names the next.
type RecvQueue struct {
	queue
	linked bool
	taken  uint16
	next   uint16 // the entry to take

	// ahead is a copy of the ring from entry aheadAt on. It holds good for the
	// next aheadFor WQEs: those that had been posted when it was made.
	ahead    []byte
	aheadAt  int
	aheadFor int

	// Cyclic has an SRQ taken in order too. Its entries keep their links, which mean nothing.
	Cyclic bool

	// Limit arms an SRQ: OnLimit is called, once, when fewer WQEs than this remain.
	Limit   int
	OnLimit func()
}

// NewRecvQueue returns the queue at m, which is an SRQ if linked.
func NewRecvQueue(m Memory, e *dma.Engine, linked bool) *RecvQueue {
	return &RecvQueue{queue: queue{Memory: m, dma: e, bits: recvCount}, linked: linked}
}

// Reset returns to the first entry, as the driver does when its QP is reset.
func (q *RecvQueue) Reset() {
	q.taken, q.next, q.aheadFor, q.record = 0, 0, 0, mlx5.DoorbellRecord{}
}

// Waiting returns how many WQEs were posted but not taken when the doorbell
// record was last read.
func (q *RecvQueue) Waiting() int { return int(q.record.Recvs() - q.taken) }

// Counters returns how many WQEs the card has taken, and how many the driver had posted
// when the doorbell record was last read.
func (q *RecvQueue) Counters() (taken, posted uint16) { return q.taken, q.record.Recvs() }

// Take returns the next WQE's segments, which last until the next Take, and the
// counter that its CQE must carry. They are nil if the queue is empty. No
// doorbell announces a receive, so the record is read before saying so.
func (q *RecvQueue) Take() (counter uint16, segments []byte, failure *diag.Failure) {
	stride, slot := q.Shape.Stride(), q.Shape.Slot(uint32(q.next))
	offset := (slot - q.aheadAt) * stride
	if q.aheadFor == 0 || offset < 0 || offset >= len(q.ahead) {
		if failure = q.prefetch(slot); failure != nil || q.aheadFor == 0 {
			return 0, nil, failure
		}
	}
	counter, segments = q.next, q.ahead[(slot-q.aheadAt)*stride:][:stride]
	q.aheadFor--
	q.taken++
	q.next++
	if q.linked {
		if !q.Cyclic {
			counter, q.next = uint16(slot), mlx5.SRQLink(segments)
		}
		segments = segments[mlx5.SRQLinkSize:]
		q.checkLimit()
	}
	return counter, segments, nil
}

func (q *RecvQueue) prefetch(slot int) *diag.Failure {
	q.aheadFor = 0
	if q.Shape.Entries() == 0 {
		return nil
	}
	if q.Waiting() == 0 {
		if failure := q.RefreshRecord(); failure != nil {
			return failure
		}
	}
	if q.Waiting() == 0 {
		if failure := q.ReadRecord(); failure != nil || q.Waiting() == 0 {
			return failure
		}
	}
	waiting := q.Waiting()
	if waiting > q.Shape.Entries() {
		posted := q.record.Recvs()
		q.record.SetRecvs(q.taken)
		return ErrWildDoorbell.Because(
			"the receive doorbell record says %d, which is %d WQEs ahead of the card in a ring of %d",
			posted, waiting, q.Shape.Entries())
	}
	stride := q.Shape.Stride()
	size := min(waiting, q.Shape.Entries()-slot, max(prefetchSize/stride, 1)) * stride
	q.ahead = slices.Grow(q.ahead[:0], size)[:size]
	if failure := q.readEntries(uint32(slot), q.ahead); failure != nil {
		return failure
	}
	q.aheadAt, q.aheadFor = slot, waiting
	return nil
}

func (q *RecvQueue) checkLimit() {
	if q.Waiting() < q.Limit && q.ReadRecord() == nil && q.Waiting() < q.Limit {
		q.Limit = 0
		q.OnLimit()
	}
}
