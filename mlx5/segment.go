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

// Decode reads the first SegmentSize bytes of b.
func (c *Ctrl) Decode(b []byte) {
	c.OpMod, c.Index, c.Opcode = b[0], be.Uint16(b[1:]), Opcode(b[3])
	c.QPN, c.Size = be.Uint32(b[4:])>>8, b[7]
	c.Flags, c.Imm = CtrlFlags(b[11]), be.Uint32(b[12:])
}

func (c *Ctrl) put(b []byte) {
	be.PutUint32(b, uint32(c.OpMod)<<24|uint32(c.Index)<<8|uint32(c.Opcode))
	be.PutUint32(b[4:], c.QPN<<8|uint32(c.Size))
	be.PutUint32(b[8:], uint32(c.Flags))
	be.PutUint32(b[12:], c.Imm)
}

// Blocks returns how many blocks of the ring the WQE takes.
func (c *Ctrl) Blocks() int { return (int(c.Size)*SegmentSize + BlockSize - 1) / BlockSize }

// InvalidLKey ends a receive WQE that has fewer segments than its queue allows.
const InvalidLKey = 0x100

const (
	inlineBit    = 1 << 31
	inlineHeader = 4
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
func InlineSize(n int) int { return (inlineHeader + n + SegmentSize - 1) &^ (SegmentSize - 1) }

func (d *Data) decodePointer(b []byte) {
	d.Len, d.LKey, d.Addr, d.Inline = be.Uint32(b), be.Uint32(b[4:]), be.Uint64(b[8:]), nil
	if d.Len == 0 {
		d.Len = inlineBit
	}
}

func appendPointer(list []Data, b []byte) []Data {
	list = append(list, Data{})
	list[len(list)-1].decodePointer(b)
	return list
}

func (d *Data) append(b []byte) []byte {
	if n := len(d.Inline); d.Inline != nil {
		b = append(be.AppendUint32(b, inlineBit|uint32(n)), d.Inline...)
		return appendZeros(b, InlineSize(n)-inlineHeader-n)
	}
	return be.AppendUint64(be.AppendUint32(be.AppendUint32(b, d.Len&^inlineBit), d.LKey), d.Addr)
}

// AV is struct mlx5_wqe_av as RoCE fills it: where a datagram goes.
type AV struct {
	QKey         uint32
	DestQP       uint32
	SL           uint8
	SrcPort      uint16 // of UDP
	TrafficClass uint8
	HopLimit     uint8
	GIDIndex     uint8
	FlowLabel    uint32
	GID          [16]byte
}

const (
	avSize      = 48
	avExtended  = 0x80 // in the top byte of dqp_dct; without it there is no GID
	avFlowLabel = 1<<20 - 1
)

func (a *AV) decode(b []byte) {
	route := be.Uint32(b[28:])
	*a = AV{
		QKey: be.Uint32(b), DestQP: be.Uint32(b[8:]) & mask24, SL: b[12] >> 1 & 7, SrcPort: be.Uint16(b[14:]),
		TrafficClass: b[26], HopLimit: b[27], GIDIndex: uint8(route >> 20), FlowLabel: route & avFlowLabel,
		GID: [16]byte(b[32:]),
	}
}

func (a *AV) append(b []byte) []byte {
	const reservedAndMAC = 10
	b = append24(appendZeros(be.AppendUint32(b, a.QKey), 4), avExtended, a.DestQP)
	b = be.AppendUint16(append(b, a.SL&7<<1, 0), a.SrcPort)
	b = append(appendZeros(b, reservedAndMAC), a.TrafficClass, a.HopLimit)
	return append(be.AppendUint32(b, uint32(a.GIDIndex)<<20|a.FlowLabel&avFlowLabel), a.GID[:]...)
}
