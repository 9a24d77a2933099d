package mlx5

// KLM is an entry of an indirect key's list: a key, a length and a memory address.
// The indirect key's bytes are those of its entries, end to end.
type KLM struct {
	Len    uint32
	Key    uint32
	Addr   uint64
	Stride uint32 // in an interleaved list: how far Addr moves from one round to the next
}

// KLMList is the translation table of an indirect key.
type KLMList struct {
	Entries []KLM
	// An interleaved list takes Len bytes from each entry in turn, and does so Rounds times.
	Interleaved bool
	Rounds      uint32
}

// Offsets in struct mlx5_wqe_umr_repeat_block_seg, which starts an interleaved list,
// and in struct mlx5_wqe_umr_repeat_ent_seg. The rest of an entry is as in a data segment.
const (
	repeatByteCount = 0
	repeatOp        = 4
	repeatCount     = 8
	repeatNumEnt    = 14

	repeatEntStride    = 0
	repeatEntByteCount = 2
)

// InterleavedKey stands where a plain list has its first key, and is all that marks
// an interleaved one. So no key may have this value.
const InterleavedKey = 0x400

func checkKLM(byteCount uint32) error {
	if byteCount > twoGiB {
		return fieldError("byte_count", "of the KLM is %d, past the limit of 2 GiB", byteCount)
	}
	return nil
}

// Decode reads a list and drops its padding, reusing l.Entries. An error is a *FieldError.
func (l *KLMList) Decode(b []byte) error {
	*l = KLMList{Entries: l.Entries[:0]}
	n := len(b) / SegmentSize
	if n > 0 && be.Uint32(b[repeatOp:]) == InterleavedKey {
		return l.decodeInterleaved(b)
	}
	for n > 0 && [SegmentSize]byte(b[(n-1)*SegmentSize:]) == [SegmentSize]byte{} {
		n--
	}
	for i := range n {
		var d Data
		d.decodePointer(b[i*SegmentSize:])
		if err := checkKLM(d.Len); err != nil {
			return err
		}
		l.Entries = append(l.Entries, KLM{Len: d.Len, Key: d.LKey, Addr: d.Addr})
	}
	return nil
}

func (l *KLMList) decodeInterleaved(b []byte) error {
	l.Interleaved, l.Rounds = true, be.Uint32(b[repeatCount:])
	n, room := int(be.Uint16(b[repeatNumEnt:])), len(b)/SegmentSize-1
	if n > room {
		return fieldError("num_ent", "is %d, but klm_octowords leaves room for %d", n, room)
	}
	for i := range n {
		entry := b[(i+1)*SegmentSize:]
		l.Entries = append(l.Entries, KLM{
			Stride: uint32(be.Uint16(entry[repeatEntStride:])), Len: uint32(be.Uint16(entry[repeatEntByteCount:])),
			Key: be.Uint32(entry[dataLKey:]), Addr: be.Uint64(entry[dataAddr:]),
		})
	}
	if count := be.Uint32(b[repeatByteCount:]); uint64(count) != l.roundLen() {
		return fieldError("byte_count", "of the repeat block is %d, but its entries add up to %d", count, l.roundLen())
	}
	return nil
}

func (l *KLMList) roundLen() (n uint64) {
	for _, e := range l.Entries {
		n += uint64(e.Len)
	}
	return n
}

// Len returns how many bytes the list covers.
func (l *KLMList) Len() uint64 {
	if l.Interleaved {
		return l.roundLen() * uint64(l.Rounds)
	}
	return l.roundLen()
}

// Append appends the list, padded to a multiple of BlockSize.
func (l *KLMList) Append(b []byte) []byte {
	start := len(b)
	if l.Interleaved {
		b = be.AppendUint32(be.AppendUint32(b, uint32(l.roundLen())), InterleavedKey)
		b = be.AppendUint32(be.AppendUint32(b, l.Rounds), uint32(uint16(len(l.Entries))))
	}
	for _, e := range l.Entries {
		count := e.Len &^ twoGiB
		if l.Interleaved {
			count = e.Stride<<16 | uint32(uint16(e.Len))
		}
		b = be.AppendUint64(be.AppendUint32(be.AppendUint32(b, count), e.Key), e.Addr)
	}
	return appendZeros(b, -(len(b)-start)&(BlockSize-1))
}

// MTTSize is the size of an entry in a memory translation table (MTT): the address of one page.
const MTTSize = 8

// DecodeMTTs appends to pages the addresses in b, without the flags in their low
// bits. Padding comes out as address 0; the key's length says how many count.
func DecodeMTTs(pages []uint64, b []byte) []uint64 {
	const flags = 0xff
	for ; len(b) >= MTTSize; b = b[MTTSize:] {
		pages = append(pages, be.Uint64(b)&^flags)
	}
	return pages
}
