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
	CQEResize             CQEOpcode = 5  // the last CQE in a ring that has been replaced
	CQESignatureError     CQEOpcode = 12 // a block signature was wrong; it completes no WQE
	CQERequestError       CQEOpcode = 13
	CQERecvError          CQEOpcode = 14
	CQEInvalid            CQEOpcode = 15 // never written
)

var cqeOpcodeNames = map[CQEOpcode]string{
	CQERequest: "REQ", CQERecvWriteImm: "RESP_WR_IMM", CQERecvSend: "RESP_SEND", CQERecvSendImm: "RESP_SEND_IMM",
	CQERecvSendInvalidate: "RESP_SEND_INV", CQEResize: "RESIZE_CQ", 6: "NO_PACKET", CQESignatureError: "SIG_ERR",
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

	Frame     FrameInfo      // of an Ethernet receive
	Signature SignatureError // for CQESignatureError, in place of all before WQEOpcode
}

// Offsets in struct mlx5_cqe64 and struct mlx5_err_cqe.
const (
	cqeRSSHashResult = 12
	cqeCheckSum      = 20
	cqeFlagsRQPN     = 24
	cqeHdsIPExt      = 28
	cqeVLANInfo      = 30
	cqeSRQNUIdx      = 32
	cqeImmInvalPKey  = 36
	cqeByteCnt       = 44
	cqeTimestamp     = 48
	cqeVendorErrSynd = 54
	cqeSyndrome      = 55
	cqeSopDropQPN    = 56
	cqeWQECounter    = 60
	cqeOpOwn         = 63
)

// The bits of op_own.
const (
	cqeOpcodeShift       = 4
	cqeFormatShift       = 2
	cqeSolicited   uint8 = 2
	cqeOwner             = 1
)

// Decode reads the first CQESize bytes of b.
func (c *CQE) Decode(b []byte) {
	opOwn := b[cqeOpOwn]
	*c = CQE{}
	c.Opcode, c.Format = CQEOpcode(opOwn>>cqeOpcodeShift), CQEFormat(opOwn>>cqeFormatShift&3)
	c.Solicited, c.Owner = opOwn&cqeSolicited != 0, opOwn&cqeOwner
	c.WQEOpcode, c.QPN = Opcode(b[cqeSopDropQPN]), get24(b[cqeSopDropQPN:])
	c.Counter = be.Uint16(b[cqeWQECounter:])
	if c.Opcode == CQESignatureError {
		c.Signature.decode(b)
		return
	}
	c.UserIndex, c.Imm, c.Len = get24(b[cqeSRQNUIdx:]), be.Uint32(b[cqeImmInvalPKey:]), be.Uint32(b[cqeByteCnt:])
	if c.Format != CQEScatter32 {
		c.Network, c.SrcQP = CQENetwork(b[cqeFlagsRQPN]), get24(b[cqeFlagsRQPN:])
		c.Frame.decode(b)
	}
	if c.Opcode.IsError() {
		c.VendorSyndrome, c.Syndrome = VendorSyndrome(b[cqeVendorErrSynd]), Syndrome(b[cqeSyndrome])
	} else {
		c.Timestamp = be.Uint64(b[cqeTimestamp:])
	}
}

// Append appends the CQE. The last byte holds the opcode and the owner bit.
func (c *CQE) Append(b []byte) []byte {
	b = appendZeros(b, CQESize)
	e := b[len(b)-CQESize:][:CQESize]
	put24(e[cqeSopDropQPN:], byte(c.WQEOpcode), c.QPN)
	be.PutUint16(e[cqeWQECounter:], c.Counter)
	e[cqeOpOwn] = byte(c.Opcode)<<cqeOpcodeShift | byte(c.Format&3)<<cqeFormatShift |
		bitIf(c.Solicited, cqeSolicited) | c.Owner&cqeOwner
	if c.Opcode == CQESignatureError {
		c.Signature.put(e)
		return b
	}
	c.Frame.put(e)
	put24(e[cqeFlagsRQPN:], byte(c.Network), c.SrcQP)
	put24(e[cqeSRQNUIdx:], 0, c.UserIndex)
	be.PutUint32(e[cqeImmInvalPKey:], c.Imm)
	be.PutUint32(e[cqeByteCnt:], c.Len)
	if c.Opcode.IsError() {
		e[cqeVendorErrSynd], e[cqeSyndrome] = byte(c.VendorSyndrome), byte(c.Syndrome)
	} else {
		be.PutUint64(e[cqeTimestamp:], c.Timestamp)
	}
	return b
}
