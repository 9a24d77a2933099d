// Package timer schedules callbacks on a clock that its owner advances, so
// that the same state machines run in real and in virtual time. They stand for the timers of a
// card and of its driver: the wait for an acknowledgement, or before a retry.
//
// An instant is the time.Duration since the clock started. Nothing here locks:
// a Queue and its timers belong to whoever holds the fabric's lock.
//
// Start with Queue.Fire and Timer.Reset.
package timer

import (
	"container/heap"
	"time"
)

// Queue is a clock and the timers that wait on it. The zero value is ready.
type Queue struct {
	now    time.Duration
	timers byDue
	serial uint64
}

// Now returns the instant last given to Advance.
func (q *Queue) Now() time.Duration { return q.now }

// Advance moves the clock forward to now, and runs nothing.
func (q *Queue) Advance(now time.Duration) { q.now = max(q.now, now) }

// Next returns the instant at which the first timer is due.
func (q *Queue) Next() (due time.Duration, ok bool) {
	for len(q.timers) > 0 {
		t := q.timers[0]
		if t.sortedAt == t.due {
			return t.due, true
		}
		t.sortedAt = t.due
		heap.Fix(&q.timers, 0)
	}
	return 0, false
}

// Fire runs the timers that are due, earliest first, and reports whether any was.
func (q *Queue) Fire() (fired bool) {
	for len(q.timers) > 0 && q.timers[0].sortedAt <= q.now {
		if due, _ := q.Next(); due > q.now {
			break
		}
		heap.Pop(&q.timers).(*Timer).run()
		fired = true
	}
	return fired
}

// New returns a stopped timer that calls run each time it expires.
func (q *Queue) New(run func()) *Timer { return &Timer{queue: q, run: run, index: stopped} }

// After returns a timer that calls run once d has passed.
func (q *Queue) After(d time.Duration, run func()) *Timer {
	t := q.New(run)
	t.Reset(d)
	return t
}

const stopped = -1

// Timer is one callback on a Queue.
type Timer struct {
	queue    *Queue
	run      func()
	due      time.Duration
	sortedAt time.Duration // lags behind due after a postponement
	serial   uint64        // breaks ties, so that a replay is exact
	index    int
}

// Reset makes t expire after d, at the earliest on the clock's next tick.
// Postponing a running timer costs one store.
func (t *Timer) Reset(d time.Duration) {
	q := t.queue
	t.due = q.now + max(d, 1)
	switch {
	case t.index == stopped:
		q.serial++
		t.sortedAt, t.serial = t.due, q.serial
		heap.Push(&q.timers, t)
	case t.due < t.sortedAt:
		t.sortedAt = t.due
		heap.Fix(&q.timers, t.index)
	}
}

// Stop cancels t if it is running.
func (t *Timer) Stop() {
	if t.Running() {
		heap.Remove(&t.queue.timers, t.index)
	}
}

// Running reports whether t has yet to expire.
func (t *Timer) Running() bool { return t.index != stopped }

type byDue []*Timer

func (h byDue) Len() int { return len(h) }

func (h byDue) Less(i, j int) bool {
	if h[i].sortedAt != h[j].sortedAt {
		return h[i].sortedAt < h[j].sortedAt
	}
	return h[i].serial < h[j].serial
}

func (h byDue) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byDue) Push(x any) {
	t := x.(*Timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *byDue) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	t.index = stopped
	return t
}
