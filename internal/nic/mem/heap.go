package mem

import (
	"cmp"
	"slices"
)

// Heap is an address space made of Go slices. It invents their addresses, so
// they are page-aligned and the same on every run. The zero value is empty.
type Heap struct {
	areas []Span // by address; an unmapped one has no Data
	dead  int
	next  uint64
}

const heapBase = 0x10_0000_0000

// Map gives b an address and keeps it until Unmap.
func (h *Heap) Map(b []byte) uint64 {
	addr := heapBase + h.next
	// A guard page follows each area.
	h.next += (uint64(len(b))/pageSize + 2) * pageSize
	h.areas = append(h.areas, Span{addr, b})
	return addr
}

// Unmap forgets the slice that Map put at addr.
func (h *Heap) Unmap(addr uint64) {
	h.areas[h.find(addr)].Data = nil
	h.dead++
	if h.dead > len(h.areas)/2 {
		h.areas = slices.DeleteFunc(h.areas, func(s Span) bool { return s.Data == nil })
		h.dead = 0
	}
}

// find returns the last area that starts at or before addr, or -1.
func (h *Heap) find(addr uint64) int {
	i, exact := slices.BinarySearchFunc(h.areas, addr, func(s Span, addr uint64) int {
		return cmp.Compare(s.Addr, addr)
	})
	if exact {
		return i
	}
	return i - 1
}

func (h *Heap) slice(addr, n uint64) ([]byte, error) {
	if n == 0 {
		return nil, nil
	}
	if i := h.find(addr); i >= 0 {
		area := h.areas[i]
		if size := uint64(len(area.Data)); n <= size && addr-area.Addr <= size-n {
			return area.Data[addr-area.Addr:][:n], nil
		}
	}
	return nil, ErrUnmapped
}

// Read implements Space.
func (h *Heap) Read(spans []Span) (int, error) {
	return h.each(spans, func(ours, theirs []byte) { copy(ours, theirs) })
}

// Write implements Space.
func (h *Heap) Write(spans []Span) (int, error) {
	return h.each(spans, func(ours, theirs []byte) { copy(theirs, ours) })
}

func (h *Heap) each(spans []Span, move func(ours, theirs []byte)) (int, error) {
	for i, s := range spans {
		theirs, err := h.slice(s.Addr, uint64(len(s.Data)))
		if err != nil {
			return i, err
		}
		move(s.Data, theirs)
	}
	return len(spans), nil
}

// Check implements Space.
func (h *Heap) Check(addr, n uint64, _ bool) error {
	_, err := h.slice(addr, n)
	return err
}
