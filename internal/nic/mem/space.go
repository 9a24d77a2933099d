// Package mem is the memory that the card can reach: an address space of another
// process, or of Go slices. It stands for the PCIe bus and the page tables behind it.
//
// Start with Space. Process is the one that real programs use.
package mem

import "errors"

// The ways in which an access fails.
var (
	ErrUnmapped = errors.New("not mapped")
	ErrReadOnly = errors.New("mapped read-only")
	ErrNoPages  = errors.New("in a file that has no pages for them")
	ErrGone     = errors.New("the process has exited")
)

// A Span pairs bytes of ours with an address of the application's.
type Span struct {
	Addr uint64
	Data []byte
}

func (s Span) end() uint64 { return s.Addr + uint64(len(s.Data)) }

// A Space is an address space. Read and Write handle spans in order and return
// how many they finished; they belong to the fabric's lock.
type Space interface {
	Read(spans []Span) (int, error)

	// Write makes each span visible no later than the next. Spans that
	// continue each other may be joined into one copy, which promises no order
	// within it; an empty span keeps its neighbours apart.
	Write(spans []Span) (int, error)

	// Check reports whether n bytes at addr could be pinned.
	Check(addr, n uint64, write bool) error
}
