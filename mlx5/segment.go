package mlx5

// The units in which WQEs are measured.
const (
	SegmentSize = 16   // a WQE is a whole number of these
	BlockSize   = 64   // and starts on one of these in the send ring
	MaxSendWQE  = 1024 // bytes
	MaxRecvWQE  = 512
)

// Ctrl is struct mlx5_wqe_ctrl_seg, with which every send WQE starts.
type Ctrl struct {
	OpMod  uint8
	Index  uint16 // of the WQE's first block, counted from the QP's reset
	Opcode Opcode
	QPN    uint32
	Size   uint8 // in segments, this one included
	Flags  CtrlFlags
	Stream uint16 // on a DC initiator: requests of different streams fail apart
	Imm    uint32 // or the key to invalidate, or the key that a UMR changes
}

// CtrlFlags is the fm_ce_se byte: fence mode, completion mode, solicited event.
type CtrlFlags uint8

// The flags that libmlx5 sets.
const (
	CtrlSolicited  CtrlFlags = 1 << 1
	CtrlSignaled   CtrlFlags = 2 << 2
	CtrlSmallFence CtrlFlags = 1 << 5 // wait for earlier UMRs
	CtrlFence      CtrlFlags = 4 << 5 // and for earlier READs and atomics
)

// Fenced reports whether the WQE waits for earlier READs and atomics, as every
// fence mode above the small fence does.
func (f CtrlFlags) Fenced() bool { return f>>5 > CtrlSmallFence>>5 }

// Offsets in struct mlx5_wqe_ctrl_seg.
const (
	ctrlOpMod  = 0
	ctrlIndex  = 1
	ctrlOpcode = 3
	ctrlQPNDS  = 4
	ctrlDS     = 7
	ctrlStream = 9
	ctrlFmCeSe = 11
	ctrlImm    = 12
)

// Decode reads the first SegmentSize bytes of b.
func (c *Ctrl) Decode(b []byte) {
	b = b[:SegmentSize]
	c.OpMod, c.Index, c.Opcode = b[ctrlOpMod], be.Uint16(b[ctrlIndex:]), Opcode(b[ctrlOpcode])
	c.QPN, c.Size = be.Uint32(b[ctrlQPNDS:])>>8, b[ctrlDS]
	c.Stream, c.Flags, c.Imm = be.Uint16(b[ctrlStream:]), CtrlFlags(b[ctrlFmCeSe]), be.Uint32(b[ctrlImm:])
}

// put fills a segment of zeros.
func (c *Ctrl) put(b []byte) {
	b = b[:SegmentSize]
	b[ctrlOpMod], b[ctrlOpcode], b[ctrlFmCeSe] = c.OpMod, byte(c.Opcode), byte(c.Flags)
	be.PutUint16(b[ctrlIndex:], c.Index)
	be.PutUint32(b[ctrlQPNDS:], c.QPN<<8|uint32(c.Size))
	be.PutUint16(b[ctrlStream:], c.Stream)
	be.PutUint32(b[ctrlImm:], c.Imm)
}

// Blocks returns how many blocks of the ring the WQE takes.
func (c *Ctrl) Blocks() int { return (int(c.Size)*SegmentSize + BlockSize - 1) / BlockSize }

// InvalidLKey ends a receive WQE that has fewer segments than its queue allows.
const InvalidLKey = 0x100

const (
	inlineBit    = 1 << 31
	inlineHeader = 4
	twoGiB       = 1 << 31

	// Offsets in struct mlx5_wqe_data_seg, after byte_count.
	dataLKey = 4
	dataAddr = 8
)

// Data is struct mlx5_wqe_data_seg or, if Inline is not nil, struct
// mlx5_wqe_inl_data_seg and the bytes after it.
type Data struct {
	Len    uint32 // a byte count of 0 in a pointer segment stands for 2 GiB
	LKey   uint32
	Addr   uint64
	Inline []byte
}

// InlineSize returns the room that n inline bytes take in a WQE.
func InlineSize(n int) int { return roundUp(inlineHeader+n, SegmentSize) }

func (d *Data) decodePointer(b []byte) {
	d.Len, d.LKey, d.Addr, d.Inline = be.Uint32(b), be.Uint32(b[dataLKey:]), be.Uint64(b[dataAddr:]), nil
	if d.Len == 0 {
		d.Len = twoGiB
	}
}

func appendPointer(list []Data, b []byte) []Data {
	list = append(list, Data{})
	list[len(list)-1].decodePointer(b)
	return list
}

func (d *Data) append(b []byte) []byte {
	n := len(d.Inline)
	if d.Inline != nil {
		b = append(be.AppendUint32(b, inlineBit|uint32(n)), d.Inline...)
		return appendZeros(b, InlineSize(n)-inlineHeader-n)
	}
	return be.AppendUint64(be.AppendUint32(be.AppendUint32(b, d.Len&^inlineBit), d.LKey), d.Addr)
}
