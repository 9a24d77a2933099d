package mlx5

import "math/bits"

// Ring is the shape of a queue: a power of two of entries, each a power of two
// of bytes. Its length and its buffer's size both derive from these two
// logarithms, so they cannot disagree. The zero Ring is empty.
type Ring struct {
	logEntries, logStride uint8
}

// NewRing returns the smallest ring that has at least so many entries of at
// least so many bytes. It is empty if entries is 0.
func NewRing(entries, stride int) Ring {
	if entries <= 0 {
		return Ring{}
	}
	return Ring{uint8(bits.Len(uint(entries - 1))), uint8(bits.Len(uint(max(stride, SegmentSize) - 1)))}
}

// Entries returns the number of entries.
func (r Ring) Entries() int {
	if r.logStride == 0 {
		return 0
	}
	return 1 << r.logEntries
}

// Stride returns the size of one entry.
func (r Ring) Stride() int { return 1 << r.logStride }

// Size returns the size of the buffer.
func (r Ring) Size() int { return r.Entries() << r.logStride }

// Slot returns the entry that a free-running counter stands at.
func (r Ring) Slot(counter uint32) int { return int(counter & (1<<r.logEntries - 1)) }

// Offset returns where that entry starts in the buffer.
func (r Ring) Offset(counter uint32) int { return r.Slot(counter) << r.logStride }

// Owner returns the ownership bit of a valid CQE at counter: it flips each lap.
func (r Ring) Owner(counter uint32) uint8 { return uint8(counter >> r.logEntries & 1) }
