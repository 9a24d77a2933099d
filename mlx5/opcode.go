package mlx5

import "fmt"

// Opcode says what a send WQE does.
type Opcode uint8

// The opcodes whose layout this package knows.
const (
	OpNop            Opcode = 0x00
	OpSendInvalidate Opcode = 0x01
	OpWrite          Opcode = 0x08
	OpWriteImm       Opcode = 0x09
	OpSend           Opcode = 0x0a
	OpSendImm        Opcode = 0x0b
	OpRead           Opcode = 0x10
	OpCompareSwap    Opcode = 0x11
	OpFetchAdd       Opcode = 0x12
	OpUMR            Opcode = 0x25 // changes a memory key: binds or invalidates a window
)

// segments is the set of segments that follow an opcode's control segment.
type segments uint8

const (
	hasTransport segments = 1 << iota // the address vector of UD, or the SRQ number of XRC
	hasRemote
	hasAtomic
	hasUMR
	hasData
	mayInline

	sends  = hasTransport | hasData | mayInline
	atomic = hasTransport | hasRemote | hasAtomic | hasData
)

var opcodes = [256]struct {
	name     string
	known    bool
	segments segments
}{
	OpNop:            {"NOP", true, 0},
	OpSendInvalidate: {"SEND_INVAL", true, sends},
	OpWrite:          {"RDMA_WRITE", true, sends | hasRemote},
	OpWriteImm:       {"RDMA_WRITE_IMM", true, sends | hasRemote},
	OpSend:           {"SEND", true, sends},
	OpSendImm:        {"SEND_IMM", true, sends},
	OpRead:           {"RDMA_READ", true, hasTransport | hasRemote | hasData},
	OpCompareSwap:    {"ATOMIC_CS", true, atomic},
	OpFetchAdd:       {"ATOMIC_FA", true, atomic},
	OpUMR:            {"UMR", true, hasTransport | hasUMR},

	0x0e: {name: "TSO"},
	0x14: {name: "ATOMIC_MASKED_CS"},
	0x15: {name: "ATOMIC_MASKED_FA"},
	0x19: {name: "FMR"},
	0x1b: {name: "LOCAL_INVAL"},
	0x1f: {name: "CONFIG_CMD"},
	0x20: {name: "SET_PSV"},
	0x28: {name: "TAG_MATCHING"},
	0x2c: {name: "FLOW_TBL_ACCESS"},
	0x2f: {name: "MMO"},
}

func (op Opcode) has(s segments) bool { return opcodes[op].segments&s != 0 }

// Valid reports whether this package knows the layout of op's WQEs.
func (op Opcode) Valid() bool { return opcodes[op].known }

// HasRemote reports whether op names a range of the responder's memory.
func (op Opcode) HasRemote() bool { return op.has(hasRemote) }

// IsAtomic reports whether op is compare-and-swap or fetch-and-add.
func (op Opcode) IsAtomic() bool { return op.has(hasAtomic) }

// Fetches reports whether op's data segments receive data: a READ or an atomic.
func (op Opcode) Fetches() bool { return op.has(hasData) && !op.has(mayInline) }

// String returns the name that mlx5dv.h gives op, without its prefix.
func (op Opcode) String() string {
	if name := opcodes[op].name; name != "" {
		return name
	}
	return fmt.Sprintf("Opcode(%#02x)", uint8(op))
}
