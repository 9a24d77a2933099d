package mlx5

import "fmt"

// Opcode says what a send WQE does.
type Opcode uint8

// The opcodes whose layout this package knows.
const (
	OpNop               Opcode = 0x00
	OpSendInvalidate    Opcode = 0x01
	OpWrite             Opcode = 0x08
	OpWriteImm          Opcode = 0x09
	OpSend              Opcode = 0x0a
	OpSendImm           Opcode = 0x0b
	OpLSO               Opcode = 0x0e // large send offload: the card cuts a TCP segment into Ethernet frames
	OpRead              Opcode = 0x10
	OpCompareSwap       Opcode = 0x11
	OpFetchAdd          Opcode = 0x12
	OpMaskedCompareSwap Opcode = 0x14
	OpMaskedFetchAdd    Opcode = 0x15
	OpSetPSV            Opcode = 0x20 // seeds a block signature
	OpDump              Opcode = 0x23 // reads local memory and discards it, which waits for earlier writes to it
	OpUMR               Opcode = 0x25 // user-mode memory registration: changes a memory key
	OpMMO               Opcode = 0x2f // memory-to-memory offload: a local copy
)

// segments is the set of segments that follow an opcode's control segment.
type segments uint16

const (
	hasTransport segments = 1 << iota // whatever the QP's Layout puts first
	hasRemote
	hasAtomic
	hasMasks
	hasUMR
	hasPSV
	hasMemcpy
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
	OpNop:               {"NOP", true, 0},
	OpSendInvalidate:    {"SEND_INVAL", true, sends},
	OpWrite:             {"RDMA_WRITE", true, sends | hasRemote},
	OpWriteImm:          {"RDMA_WRITE_IMM", true, sends | hasRemote},
	OpSend:              {"SEND", true, sends},
	OpSendImm:           {"SEND_IMM", true, sends},
	OpLSO:               {"TSO", true, sends},
	OpRead:              {"RDMA_READ", true, hasTransport | hasRemote | hasData},
	OpCompareSwap:       {"ATOMIC_CS", true, atomic},
	OpFetchAdd:          {"ATOMIC_FA", true, atomic},
	OpMaskedCompareSwap: {"ATOMIC_MASKED_CS", true, atomic | hasMasks},
	OpMaskedFetchAdd:    {"ATOMIC_MASKED_FA", true, atomic | hasMasks},
	OpSetPSV:            {"SET_PSV", true, hasPSV},
	OpDump:              {"DUMP", true, hasData},
	OpUMR:               {"UMR", true, hasTransport | hasUMR},
	OpMMO:               {"MMO", true, hasMemcpy},

	0x0f: {name: "WAIT"},
	0x19: {name: "FMR"},
	0x1b: {name: "LOCAL_INVAL"},
	0x1f: {name: "CONFIG_CMD"},
	0x21: {name: "GET_PSV"},
	0x28: {name: "TAG_MATCHING"},
	0x29: {name: "ENHANCED_MPSW"},
	0x2c: {name: "FLOW_TBL_ACCESS"},
}

func (op Opcode) has(s segments) bool { return opcodes[op].segments&s != 0 }

// Valid reports whether this package knows the layout of op's WQEs.
func (op Opcode) Valid() bool { return opcodes[op].known }

// HasRemote reports whether op names a range of the responder's memory.
func (op Opcode) HasRemote() bool { return op.has(hasRemote) }

// IsAtomic reports whether op is compare-and-swap or fetch-and-add, masked or not.
func (op Opcode) IsAtomic() bool { return op.has(hasAtomic) }

// IsMasked reports whether op is a masked atomic.
func (op Opcode) IsMasked() bool { return op.has(hasMasks) }

// Fetches reports whether op's data segments receive data: a READ or an atomic.
func (op Opcode) Fetches() bool { return op.has(hasRemote) && !op.has(mayInline) }

// String returns the name that mlx5dv.h gives op, without its prefix.
func (op Opcode) String() string {
	if name := opcodes[op].name; name != "" {
		return name
	}
	return fmt.Sprintf("Opcode(%#02x)", uint8(op))
}
