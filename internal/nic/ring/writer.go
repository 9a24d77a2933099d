package ring

import "github.com/rxed/rxed/internal/nic/dma"

// Writer holds back the CQEs of all CQs, and commits them in the order that
// programs rely on: payloads, then CQEs, then completion events.
type Writer struct {
	dma   *dma.Engine
	dirty []*CQ
	spare [][]byte // staging buffers, so that an idle CQ holds none
}

// NewWriter returns a Writer whose CQEs follow the writes that are queued in e.
func NewWriter(e *dma.Engine) *Writer { return &Writer{dma: e} }

func (w *Writer) borrow() (b []byte) {
	if n := len(w.spare) - 1; n >= 0 {
		b, w.spare = w.spare[n], w.spare[:n]
	}
	return b
}

// Commit makes everything visible.
func (w *Writer) Commit() {
	if !w.dma.Dirty() && len(w.dirty) == 0 {
		return
	}
	for _, c := range w.dirty {
		c.publish()
		w.spare = append(w.spare, c.staged)
		c.staged, c.listed = nil, false
	}
	w.dma.Commit()
	for _, c := range w.dirty {
		c.Notify()
	}
	clear(w.dirty)
	w.dirty = w.dirty[:0]
}
