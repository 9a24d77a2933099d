// Package mlx4 is the layout of a ConnectX-3's send work queue entry (WQE). rxed
// does not pose as that card: the package is for reading its WQEs, and for code
// that moves between it and package mlx5. Start with SendWQE, in send.go.
//
// The two differ most in inline data. mlx5 has one segment, of any length, that
// may wrap round the ring. mlx4 has a chain of segments, each with its own byte
// count and none crossing a 64-byte line. The card prefetches whole lines and
// knows an unwritten one by the Stamp in its first word, so a driver must store
// each byte count after that segment's data, and the opcode last of all.
package mlx4

import (
	"encoding/binary"
	"fmt"
)

var be = binary.BigEndian

// The units in which WQEs are measured.
const (
	SegmentSize = 16 // a WQE is a whole number of these
	LineSize    = 64 // and starts on one of these
	MaxSendWQE  = sizeMask * SegmentSize
)

// Stamp is the first word of a line that the driver has not yet published.
const Stamp = 0xffffffff

// Opcode says what a send WQE does.
type Opcode uint8

// The opcodes that libmlx4 posts, and NOP.
const (
	OpNop             Opcode = 0x00
	OpSendInvalidate  Opcode = 0x01
	OpWrite           Opcode = 0x08
	OpWriteImm        Opcode = 0x09
	OpSend            Opcode = 0x0a
	OpSendImm         Opcode = 0x0b
	OpRead            Opcode = 0x10
	OpCompareSwap     Opcode = 0x11
	OpFetchAdd        Opcode = 0x12
	OpBind            Opcode = 0x18
	OpLocalInvalidate Opcode = 0x1b
)

var opcodeNames = map[Opcode]string{
	OpNop: "NOP", OpSendInvalidate: "SEND_INVAL", OpWrite: "RDMA_WRITE", OpWriteImm: "RDMA_WRITE_IMM",
	OpSend: "SEND", OpSendImm: "SEND_IMM", OpRead: "RDMA_READ", OpCompareSwap: "ATOMIC_CS", OpFetchAdd: "ATOMIC_FA",
	OpBind: "BIND_MW", OpLocalInvalidate: "LOCAL_INVAL",
}

// Valid reports whether this package knows the layout of op's WQEs.
func (op Opcode) Valid() bool { return opcodeNames[op] != "" }

// HasRemote reports whether op names a range of the responder's memory.
func (op Opcode) HasRemote() bool { return op == OpWrite || op == OpWriteImm || op.fetches() }

// IsAtomic reports whether op is compare-and-swap or fetch-and-add.
func (op Opcode) IsAtomic() bool { return op == OpCompareSwap || op == OpFetchAdd }

func (op Opcode) fetches() bool { return op == OpRead || op.IsAtomic() }

// String returns the name that mlx4dv.h gives op, without its prefix.
func (op Opcode) String() string {
	if op.Valid() {
		return opcodeNames[op]
	}
	return fmt.Sprintf("Opcode(%#02x)", uint8(op))
}

// Ctrl is struct mlx4_wqe_ctrl_seg, with which every send WQE starts.
type Ctrl struct {
	Owner  uint8  // flips with each lap of the ring
	Index  uint16 // set only for BlueFlame
	Opcode Opcode
	QPN    uint32 // set only for BlueFlame
	Fence  bool
	Size   uint8  // in segments, this one included
	SRQ    uint32 // the remote one, on an XRC QP
	Flags  CtrlFlags
	Imm    uint32 // or the key to invalidate
}

// CtrlFlags is the low byte of srcrb_flags.
type CtrlFlags uint8

// The flags that libmlx4 sets on an RDMA QP.
const (
	CtrlSolicited   CtrlFlags = 1 << 1
	CtrlSignaled    CtrlFlags = 3 << 2
	CtrlStrongOrder CtrlFlags = 1 << 7
)

const (
	opcodeMask = 0x1f
	fenceBit   = 1 << 6
	sizeMask   = 0x3f
)

// Offsets in struct mlx4_wqe_ctrl_seg, after owner_opcode.
const (
	ctrlBFQPN      = 4
	ctrlFenceSize  = 7
	ctrlSRCRBFlags = 8
	ctrlImm        = 12
)

func (c *Ctrl) decode(b []byte) {
	ownerOpcode, srcrbFlags := be.Uint32(b), be.Uint32(b[ctrlSRCRBFlags:])
	*c = Ctrl{
		Owner: uint8(ownerOpcode >> 31), Index: uint16(ownerOpcode >> 8), Opcode: Opcode(ownerOpcode & opcodeMask),
		QPN: be.Uint32(b[ctrlBFQPN:]) >> 8, Fence: b[ctrlFenceSize]&fenceBit != 0, Size: b[ctrlFenceSize] & sizeMask,
		SRQ: srcrbFlags >> 8, Flags: CtrlFlags(srcrbFlags), Imm: be.Uint32(b[ctrlImm:]),
	}
}

func (c *Ctrl) put(b []byte) {
	be.PutUint32(b, uint32(c.Owner)<<31|uint32(c.Index)<<8|uint32(c.Opcode))
	be.PutUint32(b[ctrlBFQPN:], c.QPN<<8|uint32(c.Size))
	if c.Fence {
		b[ctrlFenceSize] |= fenceBit
	}
	be.PutUint32(b[ctrlSRCRBFlags:], c.SRQ<<8|uint32(c.Flags))
	be.PutUint32(b[ctrlImm:], c.Imm)
}
