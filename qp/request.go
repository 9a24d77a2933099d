package qp

import (
	"strconv"

	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// Opcode is what a send request does.
type Opcode uint8

// The operations.
const (
	Send Opcode = iota
	SendImm
	SendInvalidate
	Write
	WriteImm
	Read
	CompareSwap
	FetchAdd
	BindWindow
	LocalInvalidate
	Nop
)

var opcodes = [...]struct {
	name string
	wqe  mlx5.Opcode
}{
	Send:            {"Send", mlx5.OpSend},
	SendImm:         {"SendImm", mlx5.OpSendImm},
	SendInvalidate:  {"SendInvalidate", mlx5.OpSendInvalidate},
	Write:           {"Write", mlx5.OpWrite},
	WriteImm:        {"WriteImm", mlx5.OpWriteImm},
	Read:            {"Read", mlx5.OpRead},
	CompareSwap:     {"CompareSwap", mlx5.OpCompareSwap},
	FetchAdd:        {"FetchAdd", mlx5.OpFetchAdd},
	BindWindow:      {"BindWindow", mlx5.OpUMR},
	LocalInvalidate: {"LocalInvalidate", mlx5.OpUMR},
	Nop:             {"Nop", mlx5.OpNop},
}

// String returns the constant's name.
func (op Opcode) String() string {
	if int(op) >= len(opcodes) {
		return "Opcode(" + strconv.Itoa(int(op)) + ")"
	}
	return opcodes[op].name
}

// SGE is a scatter/gather element: a range of registered memory on this side.
type SGE struct {
	Addr uint64
	Len  uint32
	LKey uint32
}

// Remote is a place in the peer's registered memory.
type Remote struct {
	Addr uint64
	RKey uint32
}

// Destination is where a datagram goes, or a request of a DCI.
type Destination struct {
	Address Address
	QPN     roce.QPN
	QKey    uint32 // with its top bit set, the sending QP's own is used
	DCKey   uint64 // the access key of the DCT that QPN names
}

// Binding opens a type 2 memory window onto part of a region.
type Binding struct {
	// RKey is the window's key with a new low byte of the caller's choice.
	RKey   uint32
	Region SGE
	Access Access // remote rights, and ZeroBased
}

// SendWR is a request for a send queue, as struct ibv_send_wr is.
type SendWR struct {
	ID     uint64
	Opcode Opcode

	Signaled  bool // complete also on success
	Solicited bool // wake a receiver that waits for solicited completions
	Fence     bool // start only after earlier READs and atomics have completed

	// The local data is either SGEs or Inline. Inline is copied when the request
	// is posted, and needs no registration.
	SGEs   []SGE
	Inline []byte

	Remote         Remote // for writes, reads and atomics
	Imm            uint32 // for SendImm and WriteImm; it travels big-endian
	InvalidateRKey uint32 // for SendInvalidate and LocalInvalidate
	Compare, Swap  uint64 // for CompareSwap
	Add            uint64 // for FetchAdd
	Binding        Binding
	To             Destination // on a UD QP or a DCI
	SRQ            uint32      // on an XRCSend QP
}

// RecvWR is a request for a receive queue, as struct ibv_recv_wr is.
type RecvWR struct {
	ID   uint64
	SGEs []SGE
}
