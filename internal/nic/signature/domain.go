package signature

import (
	"math"

	"github.com/rxed/rxed/mlx5"
)

// Here a signature is a uint64 that holds its bytes from the top down, as the
// card's own structures do. These are the parts of a T10-DIF.
const (
	guardShift  = 48
	appTagShift = 32

	guardBits  uint64 = 0xffff << guardShift
	appTagBits uint64 = 0xffff << appTagShift
	refTagBits uint64 = 0xffffffff

	crcShift        = 32
	crcBits  uint64 = 0xffffffff << crcShift

	difSize = 8
	crcSize = 4
)

// domain is the format of the data in memory, or on the wire.
type domain struct {
	mlx5.SignatureDomain
	inMemory bool
	block    uint64 // bytes of data in a block; 1 if there are no signatures
	size     int    // of a signature
	seed     uint64
}

func newDomain(format *mlx5.SignatureDomain) domain {
	d := domain{SignatureDomain: *format, block: uint64(format.BlockSize)}
	var sumBits uint64
	switch {
	case d.Type == mlx5.SignatureNone:
		d.block = 1
	case d.Type.IsDIF():
		d.size, sumBits = difSize, guardBits
		d.seed = uint64(d.AppTag)<<appTagShift | uint64(d.RefTag)
	default:
		d.size, sumBits = crcSize, crcBits
	}
	if d.SeedOnes {
		d.seed |= sumBits
	}
	return d
}

// stride returns the size of a block with its signature.
func (d *domain) stride() uint64 { return d.block + uint64(d.size) }

// dataIn returns how many of the domain's first n bytes are data.
func (d *domain) dataIn(n uint64) uint64 {
	return n/d.stride()*d.block + min(n%d.stride(), d.block)
}

// withSignatures returns how many of the domain's bytes hold n bytes of data.
func (d *domain) withSignatures(n uint64) uint64 { return n + n/d.block*uint64(d.size) }

// untilSignature returns how much data lies between a position and the next signature.
func (d *domain) untilSignature(position uint64) uint64 {
	if d.size == 0 {
		return math.MaxUint64
	}
	return d.block - position%d.block
}

func (d *domain) endsBlock(position uint64) bool { return d.size > 0 && position%d.block == 0 }

func (d *domain) read(b []byte) uint64 {
	if d.size == crcSize {
		return uint64(be.Uint32(b)) << crcShift
	}
	return be.Uint64(b)
}

func (d *domain) append(b []byte, signature uint64) []byte {
	if d.size == crcSize {
		return be.AppendUint32(b, uint32(signature>>crcShift))
	}
	return be.AppendUint64(b, signature)
}

// compute returns the signature of the key's block with that index.
func (d *domain) compute(block []byte, index uint64) uint64 {
	switch d.Type {
	case mlx5.SignatureCRC32:
		return uint64(crc32FC(uint32(d.seed>>crcShift), block)) << crcShift
	case mlx5.SignatureCRC32C:
		return uint64(crc32C(uint32(d.seed>>crcShift), block)) << crcShift
	}
	guard, refTag := uint16(d.seed>>guardShift), uint32(d.seed)
	if d.Type == mlx5.SignatureDIFCRC {
		guard = crcT10(guard, block)
	} else {
		guard = ipChecksum(guard, block)
	}
	if d.Remap {
		refTag += uint32(index)
	}
	return uint64(guard)<<guardShift | d.seed&appTagBits | uint64(refTag)
}

// escapes reports whether a block's tags say that it has no valid signature, as
// those of a block that was never written do.
func (d *domain) escapes(actual uint64) bool {
	const bothTags = appTagBits | refTagBits
	return d.AppEscape && actual&appTagBits == appTagBits || d.AppRefEscape && actual&bothTags == bothTags
}

// check compares the bits of mask in the signature that followed a block.
func (d *domain) check(block []byte, index, actual, mask uint64) mlx5.SignatureError {
	if mask == 0 || d.escapes(actual) {
		return mlx5.SignatureError{}
	}
	expected := d.compute(block, index)
	syndrome := d.syndrome((expected ^ actual) & mask)
	if syndrome == 0 {
		return mlx5.SignatureError{}
	}
	return mlx5.SignatureError{
		Syndrome: syndrome, Expected: expected, Actual: actual, InMemory: d.inMemory,
		Offset: d.withSignatures((index+1)*d.block) - 1,
	}
}

// syndrome names the parts of a signature that have wrong bits.
func (d *domain) syndrome(wrong uint64) (s mlx5.SignatureSyndrome) {
	if !d.Type.IsDIF() {
		if wrong != 0 {
			s = mlx5.BadGuard
		}
		return s
	}
	if wrong&guardBits != 0 {
		s |= mlx5.BadGuard
	}
	if uint16(wrong>>appTagShift)&d.AppTagMask != 0 {
		s |= mlx5.BadAppTag
	}
	if wrong&refTagBits != 0 {
		s |= mlx5.BadRefTag
	}
	return s
}
