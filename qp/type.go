// Package qp describes queue pairs. A queue pair (QP) is one end of a
// conversation: a send queue and a receive queue, a transport, and a state that
// the program moves from RESET to RTS as it learns about the peer.
//
// Start with type.go and attr.go, then transition.go for the legal moves between
// states. request.go has work requests, and encode.go turns them into mlx5 work
// queue entries (WQEs). Numbers are those of libibverbs.
package qp

import (
	"slices"
	"strconv"

	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// Type is a QP's transport, numbered as enum ibv_qp_type is.
type Type uint8

// The types of QP.
const (
	RC      Type = 2 // reliable connection
	UC      Type = 3 // unreliable connection
	UD      Type = 4 // unreliable datagram
	XRCSend Type = 9 // extended reliable connection: each request names a shared receive queue (SRQ)
	XRCRecv Type = 10
)

// The two ends of a dynamic connection (DC), in which each request names its
// target. Verbs calls both IBV_QPT_DRIVER, so these numbers are rxed's own.
const (
	DCI Type = 0xfd // the initiator, which only sends
	DCT Type = 0xfe // the target, which only receives
)

var (
	datagramOps   = []mlx5.Opcode{mlx5.OpNop, mlx5.OpDump, mlx5.OpSend, mlx5.OpSendImm}
	unreliableOps = slices.Concat(datagramOps, []mlx5.Opcode{
		mlx5.OpWrite, mlx5.OpWriteImm, mlx5.OpUMR, mlx5.OpSetPSV, mlx5.OpMMO,
	})
	reliableOps = slices.Concat(unreliableOps, []mlx5.Opcode{
		mlx5.OpSendInvalidate, mlx5.OpRead, mlx5.OpCompareSwap, mlx5.OpFetchAdd,
		mlx5.OpMaskedCompareSwap, mlx5.OpMaskedFetchAdd,
	})
)

var types = [256]struct {
	name    string
	service roce.Service
	layout  mlx5.Layout
	carries []mlx5.Opcode
}{
	RC:      {"RC", roce.RC, mlx5.Connected, reliableOps},
	UC:      {"UC", roce.UC, mlx5.Connected, unreliableOps},
	UD:      {"UD", roce.UD, mlx5.Datagram, datagramOps},
	XRCSend: {"XRC_SEND", roce.XRC, mlx5.Extended, reliableOps},
	XRCRecv: {"XRC_RECV", roce.XRC, mlx5.Extended, nil},
	DCI:     {"DCI", roce.DC, mlx5.Dynamic, reliableOps},
	DCT:     {"DCT", roce.DC, mlx5.Dynamic, nil},
}

// Valid reports whether t is one of the types above that verbs has a number for.
func (t Type) Valid() bool { return types[t].name != "" && !t.IsDC() }

// IsDC reports whether t is DCI or DCT.
func (t Type) IsDC() bool { return t == DCI || t == DCT }

// Service returns the service of t's packets.
func (t Type) Service() roce.Service { return types[t].service }

// Layout returns the layout of t's send WQEs.
func (t Type) Layout() mlx5.Layout { return types[t].layout }

// Reliable reports whether t's requests are acknowledged.
func (t Type) Reliable() bool { return t == RC || t == XRCSend || t == XRCRecv || t.IsDC() }

// Carries reports whether a QP of type t can execute op.
func (t Type) Carries(op mlx5.Opcode) bool { return slices.Contains(types[t].carries, op) }

// String returns a name such as RC.
func (t Type) String() string {
	if types[t].name == "" {
		return "Type(" + strconv.Itoa(int(t)) + ")"
	}
	return types[t].name
}

// State is a QP's state, numbered as enum ibv_qp_state is.
type State uint8

// The states.
const (
	Reset State = iota
	Init
	RTR // ready to receive
	RTS // ready to send
	SQD // the send queue is draining or has drained
	SQE // an unreliable QP's send queue has failed
	Error
)

var stateNames = [...]string{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}

// String returns the name that libibverbs gives s, without its prefix.
func (s State) String() string {
	if s > Error {
		return "State(" + strconv.Itoa(int(s)) + ")"
	}
	return stateNames[s]
}
