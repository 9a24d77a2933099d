// Package cq is what comes out of a completion queue (CQ): the ring in which the
// card tells a program that its work requests have ended, and how.
//
// Start with completion.go and status.go. ring.go is the driver's side of the
// ring, which polls mlx5 completion queue entries (CQEs).
package cq

import (
	"strconv"

	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// Opcode is the kind of work that completed.
type Opcode uint8

// The kinds of work.
const (
	Send Opcode = iota
	Write
	Read
	CompareSwap
	FetchAdd
	BindWindow
	LocalInvalidate
	Nop
	Recv         // a SEND arrived
	RecvWriteImm // an RDMA WRITE with immediate arrived, and used up a receive
	ConfigureKey // a UMR filled or changed a key that is not a window
	SetPSV       // a block signature was seeded
	Dump
	Memcpy
)

var opcodeNames = [...]string{
	Send: "SEND", Write: "RDMA WRITE", Read: "RDMA READ", CompareSwap: "compare-and-swap", FetchAdd: "fetch-and-add",
	BindWindow: "window bind", LocalInvalidate: "local invalidate", Nop: "NOP",
	Recv: "receive", RecvWriteImm: "receive of an RDMA WRITE",
	ConfigureKey: "key configuration (UMR)", SetPSV: "SET_PSV", Dump: "DUMP", Memcpy: "memcpy",
}

// OpcodeOf returns the kind of work that a send WQE does. Its opcode does not tell
// a UMR that binds a window from one that invalidates, or that configures another key.
func OpcodeOf(op mlx5.Opcode) Opcode {
	switch op {
	case mlx5.OpWrite, mlx5.OpWriteImm:
		return Write
	case mlx5.OpRead:
		return Read
	case mlx5.OpCompareSwap, mlx5.OpMaskedCompareSwap:
		return CompareSwap
	case mlx5.OpFetchAdd, mlx5.OpMaskedFetchAdd:
		return FetchAdd
	case mlx5.OpUMR:
		return BindWindow
	case mlx5.OpNop:
		return Nop
	case mlx5.OpSetPSV:
		return SetPSV
	case mlx5.OpDump:
		return Dump
	case mlx5.OpMMO:
		return Memcpy
	}
	return Send
}

// IsRecv reports whether the completion is of a receive request.
func (op Opcode) IsRecv() bool { return op == Recv || op == RecvWriteImm }

// String names the work as an explanation does.
func (op Opcode) String() string {
	if int(op) >= len(opcodeNames) {
		return "Opcode(" + strconv.Itoa(int(op)) + ")"
	}
	return opcodeNames[op]
}

// GRHSize is the room that the network header takes at the start of each
// receive buffer of a UD QP.
const GRHSize = 40

// Completion is the end of one work request, as struct ibv_wc is.
type Completion struct {
	ID     uint64 // the work request's
	QPN    roce.QPN
	Opcode Opcode

	Status    Status
	VendorErr mlx5.VendorSyndrome
	// Err says why Status is not Success.
	Err error

	// Len counts the bytes received or read, with the GRH of a datagram.
	Len uint32

	// The rest describes a receive.
	SrcQP           roce.QPN
	Solicited       bool
	HasImm          bool
	Imm             uint32
	InvalidatedRKey uint32 // 0 if none
}

// FromCQE returns all that a CQE tells. The ID and Err are not in it.
func FromCQE(e *mlx5.CQE) Completion {
	c := Completion{QPN: roce.QPN(e.QPN), Opcode: Recv, Len: e.Len, SrcQP: roce.QPN(e.SrcQP), Solicited: e.Solicited}
	if e.Opcode.IsError() {
		c.Status, c.VendorErr = StatusOf(e.Syndrome), e.VendorSyndrome
	}
	switch e.Opcode {
	case mlx5.CQERequest, mlx5.CQERequestError:
		c.Opcode = OpcodeOf(e.WQEOpcode)
	case mlx5.CQERecvWriteImm:
		c.Opcode, c.HasImm, c.Imm = RecvWriteImm, true, e.Imm
	case mlx5.CQERecvSendImm:
		c.HasImm, c.Imm = true, e.Imm
	case mlx5.CQERecvSendInvalidate:
		c.InvalidatedRKey = e.Imm
	}
	return c
}
