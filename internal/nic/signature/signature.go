// Package signature is the arithmetic of block signatures, with which storage
// protocols guard data from end to end.
//
// A signature key sees its data in two domains: as it lies in memory, and as it
// travels on the wire. In either, the data may be cut into blocks that are each
// followed by a signature: a CRC, or a T10 data integrity field (DIF). As data moves,
// the card checks and strips the signatures of the domain that it leaves, and adds
// those of the domain that it enters. A mismatch is reported, and stops nothing.
//
//	memory  | 512 bytes | 512 bytes |
//	wire    | 512 bytes |DIF| 512 bytes |DIF|
//
// Start with Transform, and then Stream.
// domain.go has one domain's signatures, and sum.go the sums.
package signature

import (
	"encoding/binary"

	"github.com/rxed/rxed/mlx5"
)

var be = binary.BigEndian

// A Transform converts the data of one key between its domains. It keeps no
// state between calls, so any part can be converted again for a resend.
type Transform struct {
	memory, wire        domain
	checkMask, copyMask uint64
}

// New returns the Transform that a decoded BSF describes. Its seeds are those that
// the BSF implies, until Seed replaces them.
func New(bsf *mlx5.BSF) *Transform {
	t := &Transform{
		memory: newDomain(&bsf.Memory), wire: newDomain(&bsf.Wire),
		checkMask: widen(bsf.CheckMask), copyMask: widen(bsf.CopyMask),
	}
	t.memory.inMemory = true
	return t
}

// widen turns a mask with a bit for each byte into one with eight.
func widen(bytes uint8) (bits uint64) {
	for i := range 8 {
		if bytes>>i&1 != 0 {
			bits |= 0xff << (8 * i)
		}
	}
	return bits
}

// Seed applies a SET_PSV to the domain that uses that PSV, if either does.
func (t *Transform) Seed(psv mlx5.SetPSV) {
	for _, d := range []*domain{&t.memory, &t.wire} {
		if d.Type != mlx5.SignatureNone && d.PSV == psv.Index {
			d.seed = psv.Seed
		}
	}
}

// WireLen returns how many bytes on the wire the first n bytes of memory become.
// A whole block always gets its signature, and a last, partial one gets none.
func (t *Transform) WireLen(n uint64) uint64 { return t.wire.withSignatures(t.memory.dataIn(n)) }

// MemoryLen returns how many bytes of memory the first n bytes on the wire become.
func (t *Transform) MemoryLen(n uint64) uint64 { return t.memory.withSignatures(t.wire.dataIn(n)) }

// A Range is a part of a key, in the offsets of one domain.
type Range struct{ Offset, Len uint64 }

// Cover returns what must be converted to get part of the wire's bytes, in both
// domains. A signature depends on all of its block, so the ranges reach back to where
// the blocks that part starts in begin. They may reach past the end of the key.
func (t *Transform) Cover(part Range) (wire, memory Range) {
	end := part.Offset + part.Len
	wireBlock := part.Offset / t.wire.stride() * t.wire.block
	memoryBlock := t.wire.dataIn(part.Offset) / t.memory.block * t.memory.block
	start := min(wireBlock, memoryBlock)
	wire.Offset, memory.Offset = t.wire.withSignatures(start), t.memory.withSignatures(start)
	wire.Len, memory.Len = end-wire.Offset, t.MemoryLen(end)-memory.Offset
	return wire, memory
}

// ToWire appends to dst what memory becomes on the wire. Those bytes are at offset in
// the key, which must be the start of a range from Cover. The mismatch is the
// first that was found, without its Key; its Syndrome is 0 if there was none.
func (t *Transform) ToWire(dst, memory []byte, offset uint64) (out []byte, mismatch mlx5.SignatureError) {
	return t.convert(dst, memory, offset, &t.memory, &t.wire)
}

// ToMemory is ToWire in the other direction: offset counts the wire's bytes.
func (t *Transform) ToMemory(dst, wire []byte, offset uint64) (out []byte, mismatch mlx5.SignatureError) {
	return t.convert(dst, wire, offset, &t.wire, &t.memory)
}

func (t *Transform) convert(dst, src []byte, offset uint64, from, to *domain) ([]byte, mlx5.SignatureError) {
	var mismatch mlx5.SignatureError
	position := from.dataIn(offset)   // counts data alone, which is the same in both domains
	srcBlock, dstBlock := 0, len(dst) // where the current block of each starts
	start := position
	for read := 0; read < len(src); {
		n := int(min(uint64(len(src)-read), from.untilSignature(position), to.untilSignature(position)))
		dst = append(dst, src[read:read+n]...)
		read, position = read+n, position+uint64(n)

		var received, copyMask uint64
		if from.endsBlock(position) {
			if len(src)-read >= from.size {
				received, copyMask = from.read(src[read:]), t.copyMask
				if isWhole := position-start >= from.block; isWhole && mismatch.Syndrome == 0 {
					mismatch = from.check(src[srcBlock:read], position/from.block-1, received, t.checkMask)
				}
			}
			read += from.size
			srcBlock = read
		}
		if to.endsBlock(position) {
			computed := to.compute(dst[dstBlock:], position/to.block-1)
			dst = to.append(dst, computed&^copyMask|received&copyMask)
			dstBlock = len(dst)
		}
	}
	return dst, mismatch
}
