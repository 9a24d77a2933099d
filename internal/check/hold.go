package check

import (
	"slices"
	"time"

	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
)

// A program that changes a buffer a little after the post is nearly always lucky, since
// the request is done by then. Once its CQE is written, nobody can say whether the program
// has seen it. So the Checker holds some CQEs back, as a slow network would. Any other
// completion of the process ends the hold first, so that none overtakes another.

const (
	shortestHold = time.Millisecond
	maxHeld      = 8
)

// newHoldBudget allows 32 ms for a first hold, and a tenth of the time in the long run.
func newHoldBudget() budget {
	return budget{most: int64(64 * time.Millisecond), perSecond: int64(time.Second / 10)}
}

// A hold is the CQEs of one send queue that are being held back.
type hold struct {
	q      *queuePair
	cqes   []mlx5.CQE
	since  time.Duration
	timer  *timer.Timer
	budget budget
}

func (c *Checker) holdBack(q *queuePair, e *mlx5.CQE) bool {
	p, h := q.process, &q.process.hold
	// The CQE of a READ may carry its data.
	if e.Opcode != mlx5.CQERequest || e.WQEOpcode.Fetches() || p.pid == 0 {
		return false
	}
	if len(h.cqes) > 0 {
		joins := h.q == q && len(h.cqes) < maxHeld
		if joins {
			h.cqes = append(h.cqes, *e)
		}
		return joins
	}
	covers := func(b bufferCopy) bool { return b.isCoveredBy(q, e.Counter) }
	length := time.Duration(h.budget.left(c.now()) / 2)
	if length < shortestHold || q.isStreaming(c.now()) || !slices.ContainsFunc(p.buffers.copies, covers) {
		return false
	}
	if h.timer == nil {
		h.timer = c.core.Timers.New(func() { c.release(p) })
	}
	h.q, h.cqes, h.since = q, append(h.cqes, *e), c.now()
	h.timer.Reset(length)
	return true
}

// A stream is a send queue that is kept deep. Its program would feel every delay.
const streamDepth, streamLinger = 16, 100 * time.Millisecond

func (q *queuePair) noteDepth(now time.Duration) {
	if q.process.pid != 0 && q.Progress().Sends+q.SendQueue.Waiting() > streamDepth {
		q.streamsUntil = now + streamLinger
	}
}

func (q *queuePair) isStreaming(now time.Duration) bool { return now < q.streamsUntil }

// release lets the CQEs that are held for p go.
func (c *Checker) release(p *process) {
	h := &p.hold
	if len(h.cqes) == 0 {
		return
	}
	h.timer.Stop()
	h.budget.spend(int64(c.now() - h.since))
	c.compareCovered(h.q, h.cqes[len(h.cqes)-1].Counter)
	for i := range h.cqes {
		h.q.Deliver(h.q.SendCQ, &h.cqes[i], nil)
	}
	h.q, h.cqes = nil, h.cqes[:0]
}

// A budget is a token bucket on the fabric's clock. It starts full.
type budget struct {
	most, perSecond int64
	spent           int64
	at              time.Duration
}

func (b *budget) left(now time.Duration) int64 {
	earned := (now - b.at).Seconds() * float64(b.perSecond)
	b.spent, b.at = int64(max(float64(b.spent)-earned, 0)), now
	return b.most - b.spent
}

func (b *budget) spend(n int64) { b.spent += n }
