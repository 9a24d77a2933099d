package mlx5

import "slices"

// BSF is a byte stream format, struct mlx5_bsf: how the data behind a key is cut
// into blocks, each followed by a signature, in memory and on the wire. The card
// checks and strips the signatures of one domain, and adds those of the other.
//
// In both masks, the top bit stands for the first byte of a signature.
type BSF struct {
	Memory, Wire SignatureDomain
	CheckMask    uint8 // the bytes to check as they come in
	CopyMask     uint8 // those to pass on as they are, if the domains have the same blocks
}

// SignatureType is what follows each block.
type SignatureType uint8

// The types. A T10 data integrity field (DIF) is a guard of two bytes, an
// application tag of two and a reference tag of four.
const (
	SignatureNone        SignatureType = iota
	SignatureDIFCRC                    // the guard is a CRC
	SignatureDIFChecksum               // the guard is an IP checksum
	SignatureCRC32
	SignatureCRC32C
)

// IsDIF reports whether t is a kind of T10-DIF.
func (t SignatureType) IsDIF() bool { return t == SignatureDIFCRC || t == SignatureDIFChecksum }

// SignatureDomain is the format of the data in memory, or on the wire.
type SignatureDomain struct {
	Type      SignatureType
	BlockSize int    // without the signature
	PSV       uint32 // the object that SetPSV seeds
	SeedOnes  bool   // each block's sum starts as all ones, not as 0

	// The rest is for T10-DIF.
	AppTag       uint16
	AppTagMask   uint16 // the bits of it to check
	RefTag       uint32 // of the first block
	Remap        bool   // the reference tag counts blocks
	AppEscape    bool   // a block whose application tag is all ones is not checked
	AppRefEscape bool   // nor is one whose two tags are
}

// BSFSize is the size of a BSF.
const BSFSize = 64

// Offsets and bits in struct mlx5_bsf.
const (
	bsfSizeSBS       = 0
	bsfCheckByteMask = 1
	bsfWireSelector  = 2 // or, with bsfSameBlocks, copy_byte_mask
	bsfMemSelector   = 3
	bsfRawDataSize   = 4
	bsfWireBFSPSV    = 8
	bsfMemBFSPSV     = 12
	bsfWireInline    = 32
	bsfMemInline     = 48

	bsfSizeMask   = 3 << 6
	bsfWithInline = 2 << 6
	bsfSameBlocks = 1 << 4
	bsfTypeMask   = 0xf // 0 is a signature, and 1 is encryption

	// The block format selector, which is the top byte of bfs_psv.
	bfsCRC32          = 0x20
	bfsCRC32C         = 0x40
	bfsRepeat         = 0x02
	bfsZeroSeed uint8 = 0x01
)

// Offsets and bits in struct mlx5_bsf_inl, which describes a T10-DIF domain.
const (
	inlVldRefresh       = 0
	inlAppTag           = 2
	inlRefTag           = 4
	inlSigType          = 8
	inlRpInvSeed        = 9
	inlIncRefGuardCheck = 13
	inlAppBitmaskCheck  = 14

	inlValid              = 0x80
	inlRefresh            = 0x40
	inlTypeCRC            = 1
	inlTypeChecksum       = 2
	inlRepeat             = 1 << 7
	inlSeed         uint8 = 1 << 3
	inlIncRefTag    uint8 = 1 << 6
	inlAppEscape    uint8 = 1 << 0
	inlAppRefEscape uint8 = 1 << 1
)

// blockSizes is indexed by bs_selector.
var blockSizes = [...]int{1: 512, 2: 520, 3: 4096, 4: 4160, 6: 4048}

// Decode reads the BSF of a KeyChange. An error is a *FieldError.
func (f *BSF) Decode(b []byte) error {
	switch {
	case len(b) != BSFSize:
		return fieldError("bsf_octowords", "is %d, but a signature needs %d", len(b)/SegmentSize, BSFSize/SegmentSize)
	case b[bsfSizeSBS]&(bsfSizeMask|bsfTypeMask) != bsfWithInline:
		return fieldError("bsf_size_sbs", "is %#02x, but only block signatures are supported", b[bsfSizeSBS])
	}
	*f = BSF{CheckMask: b[bsfCheckByteMask]}
	wireSelector := b[bsfWireSelector]
	if b[bsfSizeSBS]&bsfSameBlocks != 0 {
		f.CopyMask, wireSelector = b[bsfWireSelector], b[bsfMemSelector]
	}
	if err := f.Memory.decode(b[bsfMemSelector], b[bsfMemBFSPSV:], b[bsfMemInline:]); err != nil {
		return err
	}
	if err := f.Wire.decode(wireSelector, b[bsfWireBFSPSV:], b[bsfWireInline:]); err != nil {
		return err
	}
	if b[bsfSizeSBS]&bsfSameBlocks != 0 && !f.sameBlocks() {
		return fieldError("bsf_size_sbs", "says that both domains have the same blocks, but their signatures differ")
	}
	return nil
}

func (f *BSF) sameBlocks() bool {
	m, w := &f.Memory, &f.Wire
	return m.Type != SignatureNone && m.BlockSize == w.BlockSize &&
		(m.Type == w.Type || m.Type.IsDIF() && w.Type.IsDIF())
}

func (d *SignatureDomain) decode(selector uint8, bfsPSV, inline []byte) error {
	switch format := bfsPSV[0]; format &^ (bfsRepeat | bfsZeroSeed) {
	case bfsCRC32:
		d.Type, d.SeedOnes = SignatureCRC32, format&bfsZeroSeed == 0
	case bfsCRC32C:
		d.Type, d.SeedOnes = SignatureCRC32C, format&bfsZeroSeed == 0
	case 0:
		if inline[inlVldRefresh]&inlValid == 0 {
			return nil // the domain has no signatures
		}
		if err := d.decodeDIF(inline); err != nil {
			return err
		}
	default:
		return fieldError("bfs_psv", "has format %#02x, but only T10-DIF, CRC32 and CRC32C are supported", format)
	}
	if int(selector) >= len(blockSizes) || blockSizes[selector] == 0 {
		return fieldError("bs_selector", "is %d, which is not a supported block size", selector)
	}
	d.BlockSize, d.PSV = blockSizes[selector], get24(bfsPSV)
	return nil
}

func (d *SignatureDomain) decodeDIF(b []byte) error {
	switch b[inlSigType] {
	case inlTypeCRC:
		d.Type = SignatureDIFCRC
	case inlTypeChecksum:
		d.Type = SignatureDIFChecksum
	default:
		return fieldError("sig_type", "is %d, but a guard is 1 for a CRC or 2 for an IP checksum", b[inlSigType])
	}
	flags := b[inlIncRefGuardCheck]
	d.SeedOnes, d.Remap = b[inlRpInvSeed]&inlSeed != 0, flags&inlIncRefTag != 0
	d.AppEscape, d.AppRefEscape = flags&inlAppEscape != 0, flags&inlAppRefEscape != 0
	d.AppTag, d.AppTagMask = be.Uint16(b[inlAppTag:]), be.Uint16(b[inlAppBitmaskCheck:])
	d.RefTag = be.Uint32(b[inlRefTag:])
	return nil
}

// Append appends the BSF.
func (f *BSF) Append(b []byte) []byte {
	b, bsf := extend(b, BSFSize)
	bsf[bsfSizeSBS], bsf[bsfCheckByteMask] = bsfWithInline, f.CheckMask
	be.PutUint32(bsf[bsfRawDataSize:], 1<<32-1)
	bsf[bsfMemSelector] = f.Memory.put(bsf[bsfMemBFSPSV:], bsf[bsfMemInline:])
	bsf[bsfWireSelector] = f.Wire.put(bsf[bsfWireBFSPSV:], bsf[bsfWireInline:])
	if f.sameBlocks() {
		bsf[bsfSizeSBS] |= bsfSameBlocks
		bsf[bsfWireSelector] = f.CopyMask
	}
	return b
}

func (d *SignatureDomain) put(bfsPSV, inline []byte) (selector uint8) {
	crcFlags := bfsRepeat | bitIf(!d.SeedOnes, bfsZeroSeed)
	switch d.Type {
	case SignatureNone:
		return 0
	case SignatureCRC32:
		put24(bfsPSV, bfsCRC32|crcFlags, d.PSV)
	case SignatureCRC32C:
		put24(bfsPSV, bfsCRC32C|crcFlags, d.PSV)
	default:
		put24(bfsPSV, 0, d.PSV)
		d.putDIF(inline)
	}
	return uint8(slices.Index(blockSizes[:], d.BlockSize))
}

func (d *SignatureDomain) putDIF(b []byte) {
	b[inlVldRefresh], b[inlSigType] = inlValid|inlRefresh, inlTypeCRC
	if d.Type == SignatureDIFChecksum {
		b[inlSigType] = inlTypeChecksum
	}
	b[inlRpInvSeed] = inlRepeat | bitIf(d.SeedOnes, inlSeed)
	b[inlIncRefGuardCheck] = bitIf(d.Remap, inlIncRefTag) | bitIf(d.AppEscape, inlAppEscape) |
		bitIf(d.AppRefEscape, inlAppRefEscape)
	be.PutUint16(b[inlAppTag:], d.AppTag)
	be.PutUint32(b[inlRefTag:], d.RefTag)
	be.PutUint16(b[inlAppBitmaskCheck:], d.AppTagMask)
}

// SetPSV is struct mlx5_wqe_set_psv_seg. It seeds a protection signature value
// (PSV): the card's record of how far it has come in one domain of a key.
type SetPSV struct {
	Index uint32
	// Seed is laid out as a signature is, from the top byte down: the start of the sum
	// and then, for T10-DIF, the two tags.
	Seed uint64
}

const psvTransientSignature = 8

func (p *SetPSV) decode(r *cursor) error {
	b := r.take(SegmentSize)
	if b == nil {
		return r.tooSmall("PSV")
	}
	p.Index, p.Seed = get24(b), be.Uint64(b[psvTransientSignature:])
	return nil
}

func (p *SetPSV) append(b []byte) []byte {
	return be.AppendUint64(appendZeros(be.AppendUint32(b, p.Index&mask24), 4), p.Seed)
}

// SignatureError is struct mlx5_sigerr_cqe: the first block whose signature was wrong.
type SignatureError struct {
	// Expected is what the card computed, and Actual what followed the block. Both are
	// laid out as SetPSV.Seed is.
	Expected, Actual uint64
	Offset           uint64 // of the last byte of that signature, in its domain
	Key              uint32
	Syndrome         SignatureSyndrome
	InMemory         bool // and not on the wire
}

// SignatureSyndrome is the parts of a signature that were wrong.
type SignatureSyndrome uint16

// The parts. A CRC32 is all guard.
const (
	BadRefTag SignatureSyndrome = 1 << (iota + 11)
	BadAppTag
	BadGuard
)

// Offsets in struct mlx5_sigerr_cqe.
const (
	sigerrExpectedTransSig = 16
	sigerrActualTransSig   = 20
	sigerrExpectedRefTag   = 24
	sigerrActualRefTag     = 28
	sigerrSyndrome         = 32
	sigerrDomain           = 35
	sigerrMKey             = 36
	sigerrOffset           = 40
)

func (e *SignatureError) decode(b []byte) {
	join := func(high, low int) uint64 { return uint64(be.Uint32(b[high:]))<<32 | uint64(be.Uint32(b[low:])) }
	*e = SignatureError{
		Expected: join(sigerrExpectedTransSig, sigerrExpectedRefTag),
		Actual:   join(sigerrActualTransSig, sigerrActualRefTag),
		Syndrome: SignatureSyndrome(be.Uint16(b[sigerrSyndrome:])), InMemory: b[sigerrDomain]&1 != 0,
		Key: be.Uint32(b[sigerrMKey:]), Offset: be.Uint64(b[sigerrOffset:]),
	}
}

func (e *SignatureError) put(b []byte) {
	be.PutUint32(b[sigerrExpectedTransSig:], uint32(e.Expected>>32))
	be.PutUint32(b[sigerrActualTransSig:], uint32(e.Actual>>32))
	be.PutUint32(b[sigerrExpectedRefTag:], uint32(e.Expected))
	be.PutUint32(b[sigerrActualRefTag:], uint32(e.Actual))
	be.PutUint16(b[sigerrSyndrome:], uint16(e.Syndrome))
	b[sigerrDomain] = bitIf(e.InMemory, uint8(1))
	be.PutUint32(b[sigerrMKey:], e.Key)
	be.PutUint64(b[sigerrOffset:], e.Offset)
}
