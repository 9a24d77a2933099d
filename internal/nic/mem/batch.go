package mem

// A Batch is accesses to any number of spaces that wait to be made together,
// in the order in which they were added. The zero value is empty.
type Batch struct {
	spans  []Span
	spaces []Space // of each span
	kept   []byte
}

// Add queues an access at addr. data must last until the batch has run.
func (b *Batch) Add(space Space, addr uint64, data []byte) {
	b.spans, b.spaces = append(b.spans, Span{addr, data}), append(b.spaces, space)
}

// AddLast is Add for bytes that somebody polls: all that was added before them
// is visible first.
func (b *Batch) AddLast(space Space, addr uint64, data []byte) {
	b.Add(space, addr, nil)
	b.Add(space, addr, data)
}

// Keep returns a copy of data that lasts until the batch has run.
func (b *Batch) Keep(data []byte) []byte {
	b.kept = append(b.kept, data...)
	return b.kept[len(b.kept)-len(data):]
}

// Len returns how many accesses are queued.
func (b *Batch) Len() int { return len(b.spans) }

// Read fills the queued spans and empties the batch. It stops at the first that
// fails, and returns its index.
func (b *Batch) Read() (failed int, err error) {
	defer b.reset()
	return b.run(0, Space.Read)
}

// Write stores the queued spans and empties the batch. It reports each span
// that it cannot store to lost, and goes on.
func (b *Batch) Write(lost func(Span, error)) {
	defer b.reset()
	for from := 0; ; from++ {
		var err error
		if from, err = b.run(from, Space.Write); err == nil {
			return
		}
		lost(b.spans[from], err)
	}
}

func (b *Batch) run(from int, move func(Space, []Span) (int, error)) (int, error) {
	for from < len(b.spans) {
		to := from + 1
		for to < len(b.spans) && b.spaces[to] == b.spaces[from] {
			to++
		}
		if done, err := move(b.spaces[from], b.spans[from:to]); err != nil {
			return from + done, err
		}
		from = to
	}
	return from, nil
}

func (b *Batch) reset() {
	clear(b.spaces) // or the batch would keep a closed context's memory alive
	b.spans, b.spaces, b.kept = b.spans[:0], b.spaces[:0], b.kept[:0]
}
