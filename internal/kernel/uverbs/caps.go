package uverbs

import (
	"math/bits"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

var (
	errCap = &diag.Reason{Name: "qp_cap_too_large", Errno: syscall.EINVAL}
	// libfabric and others find the largest max_inline_data by trial, on a QP
	// that is too small for any other use.
	errCapProbe = &diag.Reason{Name: "qp_cap_probe", Errno: syscall.EINVAL, Routine: true}
)

// sizeQP lays out the QP's buffer, in which the send ring follows the receive
// ring, and works out the capacities that libmlx5 will grant.
func (r *request) sizeQP(config *ibcore.QPConfig, cmd *abi.Mlx5CreateQP, asked abi.QPCap) {
	const maxShift = 16
	if bits.OnesCount32(cmd.SQWQECount) > 1 || bits.OnesCount32(cmd.RQWQECount) > 1 || cmd.RQWQEShift > maxShift {
		r.fail(errMalformed.Because("rings of %d blocks, and of %d entries of 2^%d bytes",
			cmd.SQWQECount, cmd.RQWQECount, cmd.RQWQEShift))
		return
	}
	send := mlx5.NewRing(int(cmd.SQWQECount), mlx5.BlockSize)
	recv := mlx5.NewRing(int(cmd.RQWQECount), 1<<cmd.RQWQEShift)
	config.Recv = r.ring(cmd.BufAddr, cmd.DBAddr, recv)
	config.Send = config.Recv
	config.Send.Buffer, config.Send.Shape = cmd.BufAddr+uint64(recv.Size()), send

	caps := &config.Caps
	caps.SendSGEs, caps.Inline = int(asked.MaxSendSGE), int(asked.MaxInlineData)
	if send.Entries() > 0 {
		overhead := sendOverhead(config.Type, caps.Inline)
		size := overhead + mlx5.InlineSize(caps.Inline)
		caps.SendWRs = send.Size() / size
		r.fail(checkSendCaps(asked, send, overhead, size))
	}
	if recv.Entries() > 0 {
		caps.RecvWRs, caps.RecvSGEs = recv.Entries(), recv.Stride()/mlx5.SegmentSize
		r.fail(checkRecvCaps(asked, recv))
	}
}

// sendOverhead returns the room that libmlx5 leaves before the data of each send
// WQE. That depends on the operations that the program asked for, which it does
// not pass on. But it has raised max_inline_data to fill the last block, and
// each possible overhead leaves a different remainder.
func sendOverhead(t qp.Type, inline int) int {
	const (
		addressVector = 3 * mlx5.SegmentSize
		windowBind    = 3 * mlx5.BlockSize // the others are 1, 2 and 3 segments
	)
	var transport int
	switch t {
	case qp.UD, qp.DCI:
		transport = addressVector
	case qp.XRCSend:
		transport = mlx5.SegmentSize
	}
	if rest := (transport + mlx5.InlineSize(inline)) % mlx5.BlockSize; rest != 0 {
		return transport + mlx5.BlockSize - rest
	}
	return transport + windowBind
}

func checkSendCaps(asked abi.QPCap, send mlx5.Ring, overhead, size int) error {
	const inlineHeader = 4
	room, reason := mlx5.MaxSendWQE-overhead, errCap
	if asked.MaxSendWR == 1 {
		reason = errCapProbe
	}
	switch {
	case int(asked.MaxSendSGE) > room/mlx5.SegmentSize:
		return reason.Because("cap.max_send_sge is %d; the largest that fits this QP's WQEs is %d, "+
			"and the device's max_sge is %d",
			asked.MaxSendSGE, room/mlx5.SegmentSize, nic.MaxSGEs)
	case size > mlx5.MaxSendWQE:
		return reason.Because("cap.max_inline_data is too large (libmlx5 has rounded it up to %d); "+
			"the largest that fits this QP's WQEs is %d",
			asked.MaxInlineData, room-inlineHeader)
	case send.Entries() > nic.MaxWRs:
		return errCap.Because("cap.max_send_wr is %d; the largest that fits is %d, because the send queue holds "+
			"%d blocks of %d bytes and each request takes %d with this max_send_sge and max_inline_data",
			asked.MaxSendWR, nic.MaxWRs*mlx5.BlockSize/size, nic.MaxWRs, mlx5.BlockSize, size/mlx5.BlockSize)
	}
	return nil
}

func checkRecvCaps(asked abi.QPCap, recv mlx5.Ring) error {
	switch {
	case recv.Entries() > nic.MaxWRs:
		return errCap.Because("cap.max_recv_wr is %d; the largest that fits is %d", asked.MaxRecvWR, nic.MaxWRs)
	case recv.Stride() > nic.MaxRecvWQE:
		return errCap.Because("cap.max_recv_sge is %d; the largest that fits is %d",
			asked.MaxRecvSGE, nic.MaxRecvWQE/mlx5.SegmentSize)
	}
	return nil
}

func capsOut(c qp.Caps) abi.QPCap {
	return abi.QPCap{
		MaxSendWR: uint32(c.SendWRs), MaxRecvWR: uint32(c.RecvWRs),
		MaxSendSGE: uint32(c.SendSGEs), MaxRecvSGE: uint32(c.RecvSGEs), MaxInlineData: uint32(c.Inline),
	}
}
