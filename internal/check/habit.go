package check

import (
	"bytes"
	"slices"

	"github.com/rxed/rxed/mlx5"
)

const (
	maxHabits = 1024
	// fewestStreamed is how many requests make a stream.
	fewestStreamed = 3
)

// A habit is how a buffer has been used. Benchmarks send the same bytes in many requests at
// once, and then mark their last message by a word in that buffer, as ucx_perftest does. The
// requests before it may carry the mark too, and they do not mind.
//
// "At once" is as the program sees it, or the verdict would depend on the card's speed.
type habit struct {
	buffer   span
	streamed int    // how often it was posted while the program had other requests outstanding
	mark     []byte // the one change that has been excused
}

// noteUse counts a request of q's that sends a buffer.
func (b *sendBuffers) noteUse(q *queuePair, at span) *habit {
	if b.habits[at] == nil {
		if b.habits == nil || len(b.habits) == maxHabits {
			b.habits = map[span]*habit{}
		}
		b.habits[at] = &habit{buffer: at}
	}
	h := b.habits[at]
	if h.streamed < fewestStreamed && q.hasOutstanding() {
		h.streamed++
	}
	return h
}

// hasOutstanding reports whether the program may have yet to learn that a request has ended.
func (q *queuePair) hasOutstanding() bool {
	return q.Progress().Sends > 0 || q.lastUnsignalled || q.process.hold.q == q || q.SendCQ.PeekUnpolled() > 0
}

// excuses reports whether a change from a byte on, in a buffer that q sends, is such a mark.
func (h *habit) excuses(q *queuePair, was, now []byte, first int) bool {
	rest := min(first+longestCounter, len(now))
	if !bytes.Equal(was[rest:], now[rest:]) || !h.isStream(q) {
		return false
	}
	if h.mark == nil {
		h.mark = bytes.Clone(now[first:rest])
	}
	return bytes.Equal(h.mark, now[first:rest])
}

// isStream also counts the requests that the card has yet to fetch.
func (h *habit) isStream(q *queuePair) bool {
	if h.streamed >= fewestStreamed {
		return true
	}
	streamed, fetched := h.streamed, q.Progress().Sends
	for w := range q.Sends() {
		fetched--
		if fetched < 0 && slices.ContainsFunc(w.Data, func(d mlx5.Data) bool { return bufferOf(&d).span == h.buffer }) {
			streamed++
		}
	}
	return streamed >= fewestStreamed
}
