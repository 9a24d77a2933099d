package signature

import (
	"slices"

	"github.com/rxed/rxed/mlx5"
)

// MaxOpenBlocks is how many writes to one key can have stopped within a block at once.
const MaxOpenBlocks = 8

// A Stream is a Transform for bytes that arrive in packets. Those end anywhere, so it
// remembers the start of a block until the rest has come.
type Stream struct {
	*Transform
	open []openBlock // oldest first
}

// openBlock is the wire's bytes of a block that has not ended yet.
type openBlock struct {
	bytes []byte
	end   uint64 // the offset after them
}

// NewStream returns the Stream that a decoded BSF describes.
func NewStream(bsf *mlx5.BSF) *Stream { return &Stream{Transform: New(bsf)} }

// Reset forgets the blocks that have not ended.
func (s *Stream) Reset() { s.open = nil }

// A Placement is what some bytes from the wire become.
type Placement struct {
	Bytes    []byte
	Offset   uint64              // of the first of them in the key's memory
	Mismatch mlx5.SignatureError // as ToMemory returns it
}

// Receive converts data, which is at offset in the wire's bytes. It reports false if
// data starts within a block whose earlier bytes it has not been given.
func (s *Stream) Receive(data []byte, offset uint64) (p Placement, ok bool) {
	wire, memory := s.Cover(Range{offset, uint64(len(data))})
	if wire.Offset < offset {
		before := s.take(offset)
		if before == nil {
			return p, false
		}
		data = append(before, data...)
	}
	p.Bytes, p.Mismatch = s.ToMemory(make([]byte, 0, memory.Len), data, wire.Offset)

	p.Offset = s.MemoryLen(offset)
	if s.copyMask != 0 && offset%s.wire.stride() >= s.wire.block {
		p.Offset -= uint64(s.memory.size) // that signature went to memory before the bytes to copy had come
	}
	p.Bytes = p.Bytes[p.Offset-memory.Offset:]

	end := wire.Offset + wire.Len
	if next, _ := s.Cover(Range{Offset: end}); next.Len > 0 {
		s.keep(openBlock{slices.Clone(data[next.Offset-wire.Offset:]), end})
	}
	return p, true
}

// take returns and forgets the open block that ends at an offset, or returns nil.
func (s *Stream) take(end uint64) []byte {
	i := slices.IndexFunc(s.open, func(b openBlock) bool { return b.end == end })
	if i < 0 {
		return nil
	}
	bytes := s.open[i].bytes
	s.open = slices.Delete(s.open, i, i+1)
	return bytes
}

func (s *Stream) keep(b openBlock) {
	s.take(b.end)
	if len(s.open) == MaxOpenBlocks {
		s.open = slices.Delete(s.open, 0, 1)
	}
	s.open = append(s.open, b)
}
