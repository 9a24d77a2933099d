package mlx5

import "fmt"

// CQESize is the size of a CQE. In a ring of 128-byte entries it is the second
// half of each.
const CQESize = 64

// CQEOpcode says what a CQE reports.
type CQEOpcode uint8

// The CQE opcodes.
const (
	CQERequest            CQEOpcode = 0
	CQERecvWriteImm       CQEOpcode = 1
	CQERecvSend           CQEOpcode = 2
	CQERecvSendImm        CQEOpcode = 3
	CQERecvSendInvalidate CQEOpcode = 4
	CQEResize             CQEOpcode = 5 // the last CQE in a ring that has been replaced
	CQERequestError       CQEOpcode = 13
	CQERecvError          CQEOpcode = 14
	CQEInvalid            CQEOpcode = 15 // never written
)

var cqeOpcodeNames = map[CQEOpcode]string{
	CQERequest: "REQ", CQERecvWriteImm: "RESP_WR_IMM", CQERecvSend: "RESP_SEND", CQERecvSendImm: "RESP_SEND_IMM",
	CQERecvSendInvalidate: "RESP_SEND_INV", CQEResize: "RESIZE_CQ", 6: "NO_PACKET", 12: "SIG_ERR",
	CQERequestError: "REQ_ERR", CQERecvError: "RESP_ERR", CQEInvalid: "INVALID",
}

// IsError reports whether the CQE has a syndrome in place of a timestamp.
func (op CQEOpcode) IsError() bool { return op == CQERequestError || op == CQERecvError }

// String returns the name that mlx5dv.h gives op, without its prefix.
func (op CQEOpcode) String() string {
	if name, ok := cqeOpcodeNames[op]; ok {
		return name
	}
	return fmt.Sprintf("CQEOpcode(%d)", uint8(op))
}

// CQEFormat says whether a CQE holds the message's data itself.
type CQEFormat uint8

// The formats.
const (
	CQEPlain      CQEFormat = iota
	CQEScatter32            // in place of its first 32 bytes
	CQEScatter64            // in the 64 bytes before it
	CQECompressed           // not a CQE, but the title of a compressed series
)

// CQENetwork is the top byte of flags_rqpn: which IP header precedes a
// datagram in its receive buffer.
type CQENetwork uint8

// The networks. A connected QP has none.
const (
	CQEIPv6 CQENetwork = 0x11
	CQEIPv4 CQENetwork = 0x12
)

// CQE is struct mlx5_cqe64 or, for an error, struct mlx5_err_cqe.
type CQE struct {
	Network   CQENetwork
	SrcQP     uint32
	UserIndex uint32 // the driver's name for the QP or the XRC SRQ
	Imm       uint32 // or the invalidated key
	Len       uint32
	Timestamp uint64

	Syndrome       Syndrome
	VendorSyndrome VendorSyndrome

	WQEOpcode Opcode
	QPN       uint32
	Counter   uint16 // the WQE's Index, or its entry in an SRQ

	Opcode    CQEOpcode
	Format    CQEFormat
	Solicited bool
	Owner     uint8
}

const cqeSolicited = 2

// Decode reads the first CQESize bytes of b.
func (c *CQE) Decode(b []byte) {
	last := b[CQESize-1]
	*c = CQE{
		UserIndex: be.Uint32(b[32:]) & mask24, Imm: be.Uint32(b[36:]), Len: be.Uint32(b[44:]),
		WQEOpcode: Opcode(b[56]), QPN: be.Uint32(b[56:]) & mask24, Counter: be.Uint16(b[60:]),
		Opcode: CQEOpcode(last >> 4), Format: CQEFormat(last >> 2 & 3), Solicited: last&cqeSolicited != 0, Owner: last & 1,
	}
	if c.Format != CQEScatter32 {
		c.Network, c.SrcQP = CQENetwork(b[24]), be.Uint32(b[24:])&mask24
	}
	if c.Opcode.IsError() {
		c.VendorSyndrome, c.Syndrome = VendorSyndrome(b[54]), Syndrome(b[55])
	} else {
		c.Timestamp = be.Uint64(b[48:])
	}
}

// Append appends the CQE. The last byte holds the opcode and the owner bit.
func (c *CQE) Append(b []byte) []byte {
	b = append24(appendZeros(b, 24), byte(c.Network), c.SrcQP)
	b = be.AppendUint32(append24(appendZeros(b, 4), 0, c.UserIndex), c.Imm)
	b = be.AppendUint32(appendZeros(b, 4), c.Len)
	if c.Opcode.IsError() {
		b = append(appendZeros(b, 6), byte(c.VendorSyndrome), byte(c.Syndrome))
	} else {
		b = be.AppendUint64(b, c.Timestamp)
	}
	b = be.AppendUint16(append24(b, byte(c.WQEOpcode), c.QPN), c.Counter)
	last := byte(c.Opcode)<<4 | byte(c.Format&3)<<2 | c.Owner&1
	if c.Solicited {
		last |= cqeSolicited
	}
	return append(b, 0, last)
}
