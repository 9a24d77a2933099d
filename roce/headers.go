package roce

import "encoding/binary"

var be = binary.BigEndian

const (
	bthLen       = 12
	dethLen      = 8
	xrcethLen    = 4
	rethLen      = 16
	atomicETHLen = 28
	maskETHLen   = 20
	aethLen      = 4
	atomicAckLen = 8
	immLen       = 4
	iethLen      = 4
)

// headerLens follows the bit order of Headers.
var headerLens = [...]int{dethLen, xrcethLen, rethLen, atomicETHLen, aethLen, atomicAckLen, immLen, iethLen}

// measure returns the size of the BTH and the extended headers of an opcode.
func (o *opcodeInfo) measure() int {
	n := bthLen
	for bit, size := range headerLens {
		if o.headers&(1<<bit) != 0 {
			n += size
		}
	}
	if o.service == DC {
		n += dcethLen
	}
	if o.operation == Connect {
		n += connectETHLen
	}
	if o.operation.IsMasked() {
		n += maskETHLen
	}
	return n
}

// BTH is the base transport header, which every packet has. Its pad count is not a field: it follows
// from the length of the payload.
type BTH struct {
	Opcode    Opcode
	Solicited bool // wake a receiver that waits for solicited completions
	Migrated  bool // the path migration state; always set when there is one path
	Version   uint8
	PKey      PKey
	FECN      bool // forward explicit congestion notification; RoCEv2 uses Route.ECN instead
	BECN      bool // and backward, which a CNP sets
	DestQP    QPN
	AckReq    bool // the responder must acknowledge this packet
	PSN       PSN
}

// Offsets in the BTH, each with the bits of that byte.
const (
	bthOpcode = 0

	bthFlags     = 1
	bthSolicited = 0x80
	bthMigrated  = 0x40
	bthPadShift  = 4
	bthVersion   = 0x0f

	bthPKey = 2

	bthDestQP = 4
	bthFECN   = 0x80
	bthBECN   = 0x40

	bthPSN    = 8
	bthAckReq = 0x80
)

func (h *BTH) decode(b []byte) (pad int) {
	flags := b[bthFlags]
	h.Opcode, h.PKey = Opcode(b[bthOpcode]), PKey(be.Uint16(b[bthPKey:]))
	h.Solicited, h.Migrated, h.Version = flags&bthSolicited != 0, flags&bthMigrated != 0, flags&bthVersion
	h.FECN, h.BECN, h.DestQP = b[bthDestQP]&bthFECN != 0, b[bthDestQP]&bthBECN != 0, QPN(get24(b[bthDestQP:]))
	h.AckReq, h.PSN = b[bthPSN]&bthAckReq != 0, PSN(get24(b[bthPSN:]))
	return int(flags >> bthPadShift & 3)
}

func (h *BTH) append(b []byte, pad int) []byte {
	flags := bit(h.Solicited, bthSolicited) | bit(h.Migrated, bthMigrated) |
		byte(pad)<<bthPadShift | h.Version&bthVersion
	b = be.AppendUint16(append(b, byte(h.Opcode), flags), uint16(h.PKey))
	b = append24(b, bit(h.FECN, bthFECN)|bit(h.BECN, bthBECN), uint32(h.DestQP))
	return append24(b, bit(h.AckReq, bthAckReq), uint32(h.PSN))
}

// Offsets in the extended headers, of each field but the first.
const (
	dethSrcQP = 4

	rethRKey   = 8
	rethDMALen = 12

	atomicRKey    = 8
	atomicSwapAdd = 12
	atomicCompare = 20

	maskSwapAdd = 4
	maskCompare = 12
)

// DETH is the datagram extended header.
type DETH struct {
	QKey  uint32
	SrcQP QPN
}

func (h *DETH) decode(b []byte) []byte {
	*h = DETH{QKey: be.Uint32(b), SrcQP: QPN(get24(b[dethSrcQP:]))}
	return b[dethLen:]
}

func (h *DETH) append(b []byte) []byte {
	return append24(be.AppendUint32(b, h.QKey), 0, uint32(h.SrcQP))
}

// RETH is the RDMA extended header: the remote range of a whole WRITE or READ.
type RETH struct {
	Addr uint64
	RKey uint32
	Len  uint32
}

func (h *RETH) decode(b []byte) []byte {
	*h = RETH{Addr: be.Uint64(b), RKey: be.Uint32(b[rethRKey:]), Len: be.Uint32(b[rethDMALen:])}
	return b[rethLen:]
}

func (h *RETH) append(b []byte) []byte {
	return be.AppendUint32(be.AppendUint32(be.AppendUint64(b, h.Addr), h.RKey), h.Len)
}

// AtomicETH is the atomic extended header.
type AtomicETH struct {
	Addr    uint64
	RKey    uint32
	SwapAdd uint64
	Compare uint64
}

func (h *AtomicETH) decode(b []byte) []byte {
	*h = AtomicETH{
		Addr: be.Uint64(b), RKey: be.Uint32(b[atomicRKey:]),
		SwapAdd: be.Uint64(b[atomicSwapAdd:]), Compare: be.Uint64(b[atomicCompare:]),
	}
	return b[atomicETHLen:]
}

func (h *AtomicETH) append(b []byte) []byte {
	b = be.AppendUint32(be.AppendUint64(b, h.Addr), h.RKey)
	return be.AppendUint64(be.AppendUint64(b, h.SwapAdd), h.Compare)
}

// MaskETH follows the AtomicETH of a masked atomic. It is rxed's own. Operands of
// four bytes are in the low half of their fields, as the old value is in the answer.
type MaskETH struct {
	Size uint8 // of the word: 4 or 8
	// A compare-and-swap compares the bits of Compare, and replaces those of SwapAdd.
	// In a fetch-and-add, no carry leaves a bit of SwapAdd.
	SwapAdd, Compare uint64
}

func (h *MaskETH) decode(b []byte) []byte {
	*h = MaskETH{Size: b[0], SwapAdd: be.Uint64(b[maskSwapAdd:]), Compare: be.Uint64(b[maskCompare:])}
	return b[maskETHLen:]
}

func (h *MaskETH) append(b []byte) []byte {
	return be.AppendUint64(be.AppendUint64(append24(b, h.Size, 0), h.SwapAdd), h.Compare)
}

// AETH is the acknowledge extended header.
type AETH struct {
	Syndrome Syndrome
	MSN      uint32 // messages that the responder has completed, modulo 2^24
}

func (h *AETH) decode(b []byte) []byte {
	*h = AETH{Syndrome: Syndrome(b[0]), MSN: get24(b)}
	return b[aethLen:]
}

func (h *AETH) append(b []byte) []byte { return append24(b, byte(h.Syndrome), h.MSN) }

// get24 and append24 handle a 24-bit number in the low bytes of a word.
func get24(b []byte) uint32 { return be.Uint32(b) & mask24 }

func append24(b []byte, top byte, low uint32) []byte {
	return be.AppendUint32(b, uint32(top)<<24|low&mask24)
}

func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}
