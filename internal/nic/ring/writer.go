package ring

import "github.com/rxed/rxed/internal/nic/mem"

// Writer holds back all that the card writes, and commits it in the order that
// programs rely on: payloads, then CQEs, then completion events.
type Writer struct {
	// Writes takes the payloads.
	Writes mem.Batch
	// Lost is told of bytes whose memory has been unmapped.
	Lost func(mem.Span, error)

	dirty []*CQ
	spare [][]byte // staging buffers, so that an idle CQ holds none
}

func (w *Writer) borrow() (b []byte) {
	if n := len(w.spare) - 1; n >= 0 {
		b, w.spare = w.spare[n], w.spare[:n]
	}
	return b
}

// Commit makes everything visible.
func (w *Writer) Commit() {
	if w.Writes.Len() == 0 && len(w.dirty) == 0 {
		return
	}
	for _, c := range w.dirty {
		c.publish()
		w.spare, c.staged, c.listed = append(w.spare, c.staged), nil, false
	}
	w.Writes.Write(w.Lost)
	for _, c := range w.dirty {
		c.Notify()
	}
	clear(w.dirty)
	w.dirty = w.dirty[:0]
}
