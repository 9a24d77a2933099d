package roce

import "encoding/binary"

var be = binary.BigEndian

const (
	bthLen       = 12
	dethLen      = 8
	xrcethLen    = 4
	rethLen      = 16
	atomicETHLen = 28
	aethLen      = 4
	atomicAckLen = 8
	immLen       = 4
	iethLen      = 4
)

// headerLens follows the bit order of Headers.
var headerLens = [...]int{dethLen, xrcethLen, rethLen, atomicETHLen, aethLen, atomicAckLen, immLen, iethLen}

// transportLens is the size of the BTH and the extended headers of each
// opcode, and 0 for one that is not Valid.
var transportLens = func() (lens [256]uint8) {
	for o := range lens {
		if !Opcode(o).Valid() {
			continue
		}
		lens[o] = bthLen
		for bit, n := range headerLens {
			if Opcode(o).Headers()&(1<<bit) != 0 {
				lens[o] += uint8(n)
			}
		}
	}
	return lens
}()

// BTH is the base transport header. Its pad count is not a field: it follows
// from the length of the payload.
type BTH struct {
	Opcode    Opcode
	Solicited bool
	Migrated  bool
	Version   uint8
	PKey      PKey
	FECN      bool
	BECN      bool
	DestQP    QPN
	AckReq    bool
	PSN       PSN
}

// Bits of the BTH's second, fifth and ninth bytes.
const (
	bthSolicited = 0x80
	bthMigrated  = 0x40
	bthPadShift  = 4
	bthVersion   = 0x0f

	bthFECN = 0x80
	bthBECN = 0x40

	bthAckReq = 0x80
)

func (h *BTH) decode(b []byte) (pad int) {
	h.Opcode, h.PKey = Opcode(b[0]), PKey(be.Uint16(b[2:]))
	h.Solicited, h.Migrated, h.Version = b[1]&bthSolicited != 0, b[1]&bthMigrated != 0, b[1]&bthVersion
	h.FECN, h.BECN, h.DestQP = b[4]&bthFECN != 0, b[4]&bthBECN != 0, QPN(be.Uint32(b[4:])&mask24)
	h.AckReq, h.PSN = b[8]&bthAckReq != 0, PSN(be.Uint32(b[8:])&mask24)
	return int(b[1] >> bthPadShift & 3)
}

func (h *BTH) append(b []byte, pad int) []byte {
	flags := bit(h.Solicited, bthSolicited) | bit(h.Migrated, bthMigrated) | byte(pad)<<bthPadShift | h.Version&bthVersion
	b = be.AppendUint16(append(b, byte(h.Opcode), flags), uint16(h.PKey))
	b = append24(b, bit(h.FECN, bthFECN)|bit(h.BECN, bthBECN), uint32(h.DestQP))
	return append24(b, bit(h.AckReq, bthAckReq), uint32(h.PSN))
}

// DETH is the datagram extended header.
type DETH struct {
	QKey  uint32
	SrcQP QPN
}

func (h *DETH) decode(b []byte) []byte {
	*h = DETH{QKey: be.Uint32(b), SrcQP: QPN(be.Uint32(b[4:]) & mask24)}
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
	*h = RETH{Addr: be.Uint64(b), RKey: be.Uint32(b[8:]), Len: be.Uint32(b[12:])}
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
	*h = AtomicETH{Addr: be.Uint64(b), RKey: be.Uint32(b[8:]), SwapAdd: be.Uint64(b[12:]), Compare: be.Uint64(b[20:])}
	return b[atomicETHLen:]
}

func (h *AtomicETH) append(b []byte) []byte {
	b = be.AppendUint32(be.AppendUint64(b, h.Addr), h.RKey)
	return be.AppendUint64(be.AppendUint64(b, h.SwapAdd), h.Compare)
}

// AETH is the acknowledge extended header.
type AETH struct {
	Syndrome Syndrome
	MSN      uint32 // messages that the responder has completed, modulo 2^24
}

func (h *AETH) decode(b []byte) []byte {
	*h = AETH{Syndrome: Syndrome(b[0]), MSN: be.Uint32(b) & mask24}
	return b[aethLen:]
}

func (h *AETH) append(b []byte) []byte { return append24(b, byte(h.Syndrome), h.MSN) }

func append24(b []byte, top byte, low uint32) []byte {
	return be.AppendUint32(b, uint32(top)<<24|low&mask24)
}

func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}
