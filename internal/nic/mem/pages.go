package mem

// PagesBase is the address at which a Pages shows its list. No guest has memory so high.
const PagesBase = 1 << 63

// Pages is a space with a list of its pages laid end to end at PagesBase. A kernel
// builds its rings from pages that lie anywhere, and gives the card their addresses.
// Lower addresses mean what they did, so that a ring's doorbell record is in reach too.
type Pages struct {
	space   Space
	pages   []uint64
	logSize int
	piece   [1]Span
}

// NewPages returns space with a list of pages of 1<<logSize bytes. It keeps the list.
func NewPages(space Space, pages []uint64, logSize int) *Pages {
	return &Pages{space: space, pages: pages, logSize: logSize}
}

// each calls do with the address and the length of each piece of n bytes at addr.
func (p *Pages) each(addr, n uint64, do func(addr, n uint64) error) error {
	if addr < PagesBase {
		return do(addr, n)
	}
	size := uint64(1) << p.logSize
	for offset := addr - PagesBase; n > 0; {
		page, within := offset>>p.logSize, offset&(size-1)
		if page >= uint64(len(p.pages)) {
			return ErrUnmapped
		}
		step := min(n, size-within)
		if err := do(p.pages[page]&^(size-1)+within, step); err != nil {
			return err
		}
		offset, n = offset+step, n-step
	}
	return nil
}

// Read implements Space.
func (p *Pages) Read(spans []Span) (int, error) { return p.move(spans, Space.Read) }

// Write implements Space. No two spans are ever joined.
func (p *Pages) Write(spans []Span) (int, error) { return p.move(spans, Space.Write) }

func (p *Pages) move(spans []Span, move func(Space, []Span) (int, error)) (int, error) {
	for i, s := range spans {
		err := p.each(s.Addr, uint64(len(s.Data)), func(addr, n uint64) error {
			p.piece[0], s.Data = Span{addr, s.Data[:n]}, s.Data[n:]
			_, err := move(p.space, p.piece[:])
			return err
		})
		if err != nil {
			return i, err
		}
	}
	return len(spans), nil
}

// Check implements Space.
func (p *Pages) Check(addr, n uint64, write bool) error {
	return p.each(addr, n, func(addr, n uint64) error { return p.space.Check(addr, n, write) })
}
