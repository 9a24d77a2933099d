package check

import (
	"bytes"
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// A send buffer is the card's from the post until a completion covers it: the card may
// read it at any time, and again after a loss. So the Checker copies a buffer when its WQE
// is fetched, and compares it just before the program can first know that it is free. That
// is the CQE, or any message that arrives, since a reply proves that the request got there.

var errBufferChanged = &diag.Reason{
	Name: "send_buffer_changed",
	Fix:  "leave a buffer alone until a completion of its request, or a later one, is polled; or use IBV_SEND_INLINE",
}

const (
	// A word is often a counter, of which any value will do for the peer.
	longestCounter = 8
	// The driver copies messages up to this size out of their CQEs, when it polls.
	longestInCQE = mlx5.CQESize

	maxCopies = 64
	// streamSample is how many requests of a stream there are to each one that is watched.
	streamSample = 61
	maxCopy      = 4 << 20
	// leastCopyCost is how many bytes a copy's system calls are worth.
	leastCopyCost = 8 << 10
)

// newCopyBudget leaves most of the card's time for its work.
func newCopyBudget() budget { return budget{most: 4 * maxCopy, perSecond: 128 << 20} }

// sendBuffers is the buffers of a process that are being watched.
type sendBuffers struct {
	copies []bufferCopy
	budget budget
	// lastShort is the latest write to the process that may yet be on its way in a CQE.
	lastShort span
	habits    map[span]*habit
}

type bufferCopy struct {
	request
	span
	q     *queuePair
	to    roce.QPN
	lkey  uint32
	space mem.Space
	was   []byte
	habit *habit
}

// Posted is how the Go API tells of the sends that it has posted, from an index on.
func (c *Checker) Posted(card *transport.QP, first uint16) {
	q := c.qps[card]
	if q == nil || q.Attr.State != qp.RTS || !q.process.buffers.hasRoom(c) {
		return
	}
	for w := range q.Sends() {
		if int16(w.Index-first) >= 0 {
			c.watchBuffers(q, w)
		}
	}
}

// Polled is how the Go API tells that it has polled a send's CQE.
func (c *Checker) Polled(card *transport.QP, counter uint16) {
	if q := c.qps[card]; q != nil {
		c.compareCovered(q, counter)
	}
}

func (b *sendBuffers) hasRoom(c *Checker) bool {
	return len(b.copies) < maxCopies && b.budget.left(c.now()) > 0
}

func (c *Checker) watchBuffers(q *queuePair, w *mlx5.SendWQE) {
	b, to := &q.process.buffers, q.Attr.DestQP
	if to == 0 {
		to = roce.QPN(w.AV.DestQP)
	}
	for i := range w.Data {
		d := &w.Data[i]
		if w.Opcode.Fetches() || d.Inline != nil || d.Len <= longestCounter {
			continue
		}
		h := b.noteUse(q, bufferOf(d).span)
		if q.isStreaming(c.now()) && q.fetched%streamSample != 0 || !b.hasRoom(c) {
			continue
		}
		c.core.Writer.Commit() // the card's own writes are no change
		for _, e := range q.Locate(d) {
			at := spanOf(e.Addr, min(e.Len, maxCopy))
			if c.spaces[e.Space] == nil || at.overlaps(b.lastShort) || !b.hasRoom(c) {
				continue
			}
			b.budget.spend(max(int64(at.end-at.start), leastCopyCost))
			if was := readSpan(e.Space, at); was != nil {
				b.copies = append(b.copies, bufferCopy{requestOf(w), at, q, to, d.LKey, e.Space, was, h})
			}
		}
	}
}

// readSpan returns nil if the bytes cannot be read.
func readSpan(space mem.Space, at span) []byte {
	data := make([]byte, at.end-at.start)
	if _, err := space.Read([]mem.Span{{Addr: at.start, Data: data}}); err != nil {
		return nil
	}
	return data
}

// isCoveredBy reports whether q's CQE with a WQE counter frees the buffer.
func (b *bufferCopy) isCoveredBy(q *queuePair, counter uint16) bool {
	return b.q == q && int16(counter-b.index) >= 0
}

func (c *Checker) compareCovered(q *queuePair, counter uint16) {
	c.compare(q.process, func(b *bufferCopy) bool { return b.isCoveredBy(q, counter) })
}

func (c *Checker) noteWrite(p *process, t *dma.Transfer) {
	if t.Role == dma.Scatter && t.Len <= longestInCQE {
		p.buffers.lastShort = spanOf(t.Extent.Addr, t.Len)
	}
	c.compareOnNews(p, t.By.QPN, t)
}

// compareOnNews is called before the card tells p of something that came to a QP, by a
// write or, if that is nil, by a CQE. A request's own arrival in the same process is no reply.
func (c *Checker) compareOnNews(p *process, at roce.QPN, write *dma.Transfer) {
	before := len(p.buffers.copies)
	if before == 0 {
		return
	}
	c.compare(p, func(b *bufferCopy) bool {
		return b.to != at || b.to == b.q.Number ||
			write != nil && write.Space == b.space && b.overlaps(spanOf(write.Extent.Addr, write.Len))
	})
	if len(p.buffers.copies) < before && len(p.hold.cqes) > 0 {
		c.core.AfterCommit(func() { c.release(p) })
	}
}

// compare ends the watch on some buffers, and reports those that have changed.
func (c *Checker) compare(p *process, ends func(*bufferCopy) bool) {
	kept := p.buffers.copies[:0]
	for i := range p.buffers.copies {
		if b := &p.buffers.copies[i]; ends(b) {
			c.compareOne(b)
		} else {
			kept = append(kept, *b)
		}
	}
	clear(p.buffers.copies[len(kept):])
	p.buffers.copies = kept
}

func (c *Checker) compareOne(b *bufferCopy) {
	if c.spaces[b.space] == nil {
		return // with its last region, the way into the process may have gone
	}
	now := readSpan(b.space, b.span)
	if now == nil || bytes.Equal(now, b.was) {
		return
	}
	first := 0
	for now[first] == b.was[first] {
		first++
	}
	if b.habit.excuses(b.q, b.was, now, first) {
		return
	}
	c.report(b.q, "a send buffer was changed while the card owned it", errBufferChanged.Because(
		"%v sends %v to %s, and byte %d went from %#02x to %#02x before any completion covered it",
		b.request, b.span, c.peerOf(b.q), first, b.was[first], now[first]))
}

func (b *sendBuffers) forget(q *queuePair) {
	b.copies = slices.DeleteFunc(b.copies, func(watched bufferCopy) bool { return watched.q == q })
}
