package qp

import (
	"errors"
	"fmt"

	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// ErrInvalidRequest is wrapped by the error for a request that its QP cannot take.
var ErrInvalidRequest = errors.New("invalid work request")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidRequest, fmt.Sprintf(format, args...))
}

// Encode fills w, all but its Index, with the request as QP n executes it. The
// QP has type t and was granted caps.
func (wr *SendWR) Encode(w *mlx5.SendWQE, n roce.QPN, t Type, caps Caps) error {
	switch {
	case int(wr.Opcode) >= len(opcodes) || !t.Carries(opcodes[wr.Opcode].wqe):
		return invalid("a %v QP cannot carry %v", t, wr.Opcode)
	case len(wr.SGEs) > caps.SendSGEs:
		return invalid("%d SGEs, but the QP was granted %d", len(wr.SGEs), caps.SendSGEs)
	case len(wr.Inline) > caps.Inline:
		return invalid("%d inline bytes, but the QP was granted %d", len(wr.Inline), caps.Inline)
	case len(wr.Inline) > 0 && len(wr.SGEs) > 0:
		return invalid("both SGEs and inline data")
	case len(wr.Inline) > 0 && opcodes[wr.Opcode].wqe.Fetches():
		return invalid("%v cannot carry inline data", wr.Opcode)
	case opcodes[wr.Opcode].wqe.IsAtomic() && (len(wr.SGEs) != 1 || wr.SGEs[0].Len != 8):
		return invalid("%v needs one SGE of 8 bytes", wr.Opcode)
	}
	data, err := appendSGEs(w.Data[:0], wr.SGEs)
	if err != nil {
		return err
	}
	if len(wr.Inline) > 0 {
		data = append(data, mlx5.Data{Inline: wr.Inline})
	}
	*w = mlx5.SendWQE{}
	w.Opcode, w.QPN, w.Flags = opcodes[wr.Opcode].wqe, uint32(n), wr.flags()
	w.RemoteAddr, w.RKey, w.SRQ, w.Data = wr.Remote.Addr, wr.Remote.RKey, wr.SRQ, data
	switch wr.Opcode {
	case SendImm, WriteImm:
		w.Imm = wr.Imm
	case SendInvalidate:
		w.Imm = wr.InvalidateRKey
	case CompareSwap:
		w.SwapAdd, w.Compare = wr.Swap, wr.Compare
	case FetchAdd:
		w.SwapAdd = wr.Add
	case LocalInvalidate:
		w.Imm, w.UMR = wr.InvalidateRKey, mlx5.UMR{CheckQPN: true, Free: true, QPN: mlx5.AnyQP}
	case BindWindow:
		w.Imm, w.UMR = wr.Binding.RKey, wr.Binding.umr(n)
	}
	if t == UD || t == DCI {
		w.AV = wr.To.vector(n)
	}
	return nil
}

func (wr *SendWR) flags() (f mlx5.CtrlFlags) {
	if wr.Signaled {
		f |= mlx5.CtrlSignaled
	}
	if wr.Solicited {
		f |= mlx5.CtrlSolicited
	}
	if wr.Fence {
		f |= mlx5.CtrlFence
	}
	return f
}

// umrRights pairs the rights of verbs with those of a UMR, which come in
// another order.
var umrRights = [...]struct {
	verbs Access
	umr   mlx5.UMRAccess
}{
	{LocalWrite, mlx5.UMRLocalWrite}, {RemoteWrite, mlx5.UMRRemoteWrite},
	{RemoteRead, mlx5.UMRRemoteRead}, {RemoteAtomic, mlx5.UMRAtomic},
}

// AccessOf returns the rights that a UMR grants.
func AccessOf(u mlx5.UMRAccess) (a Access) {
	for _, right := range umrRights {
		if u&right.umr != 0 {
			a |= right.verbs
		}
	}
	return a
}

func (b *Binding) umr(n roce.QPN) mlx5.UMR {
	u := mlx5.UMR{
		CheckFree: true, Tag: uint8(b.RKey), QPN: uint32(n), Start: b.Region.Addr, Len: uint64(b.Region.Len),
		Region: mlx5.Data{Len: b.Region.Len, LKey: b.Region.LKey, Addr: b.Region.Addr},
	}
	if b.Access&ZeroBased != 0 {
		u.Start = 0
	}
	for _, right := range umrRights {
		if b.Access&right.verbs != 0 {
			u.Access |= right.umr
		}
	}
	return u
}

func (d *Destination) vector(from roce.QPN) mlx5.AV {
	a := &d.Address
	return mlx5.AV{
		QKey: d.QKey, DCKey: d.DCKey, DestQP: uint32(d.QPN), SL: a.SL, SrcPort: a.SourcePort(from, d.QPN),
		TrafficClass: a.TrafficClass, HopLimit: a.HopLimit, GIDIndex: a.GIDIndex, FlowLabel: a.FlowLabel, GID: a.GID,
	}
}

// SourcePort returns the UDP source port of packets between two QPs. Without a
// flow label, Linux makes one up from their numbers.
func (a *Address) SourcePort(local, remote roce.QPN) uint16 {
	if a.FlowLabel != 0 {
		return roce.SourcePort(a.FlowLabel)
	}
	product := uint64(local) * uint64(remote)
	product ^= product >> 20
	return roce.SourcePort(uint32(product ^ product>>40))
}

// Encode appends the request's segments to list, for a queue that was granted
// maxSGEs.
func (wr *RecvWR) Encode(list []mlx5.Data, maxSGEs int) ([]mlx5.Data, error) {
	if len(wr.SGEs) > maxSGEs {
		return list, invalid("%d SGEs, but the queue was granted %d", len(wr.SGEs), maxSGEs)
	}
	return appendSGEs(list, wr.SGEs)
}

// appendSGEs leaves out empty SGEs, since the card reads a length of 0 as 2 GiB.
func appendSGEs(list []mlx5.Data, sges []SGE) ([]mlx5.Data, error) {
	for i, s := range sges {
		switch {
		case s.Len > 1<<31:
			return list, invalid("SGE %d has %d bytes, past the limit of 2 GiB", i, s.Len)
		case s.Len > 0:
			list = append(list, mlx5.Data{Len: s.Len, LKey: s.LKey, Addr: s.Addr})
		}
	}
	return list, nil
}
