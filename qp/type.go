// Package qp describes queue pairs: their types, states and attributes, the
// legal moves between states, and work requests with their encoding as mlx5
// WQEs. Numbers are those of libibverbs.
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
	RC      Type = 2
	UC      Type = 3
	UD      Type = 4
	XRCSend Type = 9
	XRCRecv Type = 10
)

var (
	datagramOps   = []mlx5.Opcode{mlx5.OpNop, mlx5.OpSend, mlx5.OpSendImm}
	unreliableOps = slices.Concat(datagramOps, []mlx5.Opcode{mlx5.OpWrite, mlx5.OpWriteImm, mlx5.OpUMR})
	reliableOps   = slices.Concat(unreliableOps, []mlx5.Opcode{mlx5.OpSendInvalidate, mlx5.OpRead, mlx5.OpCompareSwap, mlx5.OpFetchAdd})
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
}

// Valid reports whether t is one of the types above.
func (t Type) Valid() bool { return types[t].name != "" }

// Service returns the service of t's packets.
func (t Type) Service() roce.Service { return types[t].service }

// Layout returns the layout of t's send WQEs.
func (t Type) Layout() mlx5.Layout { return types[t].layout }

// Reliable reports whether t's requests are acknowledged.
func (t Type) Reliable() bool { return t == RC || t == XRCSend || t == XRCRecv }

// Carries reports whether a QP of type t can execute op.
func (t Type) Carries(op mlx5.Opcode) bool { return slices.Contains(types[t].carries, op) }

// String returns a name such as RC.
func (t Type) String() string {
	if !t.Valid() {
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
