package mem

import "slices"

// A Batch is accesses to any number of spaces that wait to be made together,
// in the order in which they were added. The zero value is empty.
type Batch struct {
	spans  []Span
	shares []share
	kept   []byte
}

// A share is a run of spans in one space.
type share struct {
	space      Space
	start, end int
}

// Add queues an access at addr. data must last until the batch has run.
func (b *Batch) Add(space Space, addr uint64, data []byte) {
	b.spans = append(b.spans, Span{addr, data})
	if n := len(b.shares); n > 0 && b.shares[n-1].space == space {
		b.shares[n-1].end = len(b.spans)
	} else {
		b.shares = append(b.shares, share{space, len(b.spans) - 1, len(b.spans)})
	}
}

// AddLast is Add for bytes that somebody polls: all that was added before them
// is visible first.
func (b *Batch) AddLast(space Space, addr uint64, data []byte) {
	b.spans = append(b.spans, Span{Addr: addr})
	b.Add(space, addr, data)
}

// Keep returns a copy of data that lasts until the batch has run.
func (b *Batch) Keep(data []byte) []byte {
	b.kept = append(b.kept, data...)
	return b.kept[len(b.kept)-len(data):]
}

// Len returns how many accesses are queued.
func (b *Batch) Len() int { return len(b.spans) }

// Truncate forgets all but the first n accesses.
func (b *Batch) Truncate(n int) {
	b.spans = b.spans[:n]
	b.shares = slices.DeleteFunc(b.shares, func(s share) bool { return s.start >= n })
	if last := len(b.shares) - 1; last >= 0 {
		b.shares[last].end = n
	}
}

// Read fills the queued spans and empties the batch. It stops at the first that
// fails, and returns its index.
func (b *Batch) Read() (failed int, err error) {
	defer b.reset()
	return b.run(0, Space.Read)
}

// Write stores the queued spans and empties the batch. It reports each span
// that it cannot store to lost, and goes on.
func (b *Batch) Write(lost func(index int, s Span, err error)) {
	defer b.reset()
	for from := 0; ; from++ {
		var err error
		if from, err = b.run(from, Space.Write); err == nil {
			return
		}
		lost(from, b.spans[from], err)
	}
}

func (b *Batch) run(from int, move func(Space, []Span) (int, error)) (int, error) {
	for _, s := range b.shares {
		if from >= s.end {
			continue
		}
		if done, err := move(s.space, b.spans[from:s.end]); err != nil {
			return from + done, err
		}
		from = s.end
	}
	return from, nil
}

func (b *Batch) reset() {
	clear(b.shares) // or the batch would keep a closed context's memory alive
	b.spans, b.shares, b.kept = b.spans[:0], b.shares[:0], b.kept[:0]
}
