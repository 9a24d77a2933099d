package decode

import (
	"fmt"
	"net"

	"github.com/rxed/rxed/mlx4"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

var mlx4LayoutNames = [...]string{mlx4.Connected: "RC, UC or XRC", mlx4.Datagram: "UD"}

// mlx4SendWQE explains the mlx4 send WQE at the start of b, which has a whole
// control segment.
func mlx4SendWQE(b []byte, layout mlx4.Layout) Entry {
	var w mlx4.SendWQE
	e := Entry{Kind: "mlx4 send WQE (" + mlx4LayoutNames[layout] + ")", Problem: w.Decode(b, layout)}
	size := int(w.Size) * mlx4.SegmentSize
	e.Summary = w.Opcode.String()
	e.add("owner", w.Owner)
	e.explain("opcode", hex32(w.Opcode), w.Opcode.String())
	if w.QPN != 0 {
		e.Summary += fmt.Sprintf(" on QP %v, WQE %d", hex32(w.QPN), w.Index)
		e.add("wqe_index", w.Index)
		e.add("bf_qpn", hex32(w.QPN))
	}
	e.add("fence", w.Fence)
	e.explain("size", w.Size, count(size, "byte"))
	e.add("srcrb", hex32(w.SRQ))
	e.explain("flags", hex32(w.Flags), list(
		choice{w.Flags&mlx4.CtrlStrongOrder != 0, "strong order"},
		choice{w.Flags&mlx4.CtrlSignaled != 0, "signaled"},
		choice{w.Flags&mlx4.CtrlSolicited != 0, "solicited"}))
	e.add("imm", hex32(w.Imm))

	if e.Problem != nil {
		e.addWords(b[mlx4.SegmentSize:min(max(size, mlx4.SegmentSize), len(b))])
	} else if w.Opcode != mlx4.OpNop {
		e.addMlx4Segments(&w, layout)
	}
	return e
}

func (e *Entry) addMlx4Segments(w *mlx4.SendWQE, layout mlx4.Layout) {
	switch {
	case layout == mlx4.Datagram:
		e.addMlx4AV(&w.AV)
	case w.Opcode.HasRemote():
		e.addRemote(w.RemoteAddr, w.RKey)
		if w.Opcode.IsAtomic() {
			e.addAtomic(w.SwapAdd, w.Compare)
		}
	case w.Opcode == mlx4.OpLocalInvalidate:
		e.add("mem_key", hex32(w.RKey))
		return
	case w.Opcode == mlx4.OpBind:
		e.add("bind.flags1", hex32(w.Bind.Flags1))
		e.add("bind.flags2", hex32(w.Bind.Flags2))
		e.add("bind.new_rkey", hex32(w.Bind.NewRKey))
		e.add("bind.lkey", hex32(w.Bind.LKey))
		e.add("bind.addr", hex64(w.Bind.Addr))
		e.add("bind.length", hex64(w.Bind.Len))
		return
	}
	e.addData(asMlx5(w.Data))
}

func asMlx5(segments []mlx4.Data) (converted []mlx5.Data) {
	for _, d := range segments {
		if d.Len == 0 && d.Inline == nil {
			d.Len = twoGiB
		}
		converted = append(converted, mlx5.Data(d))
	}
	return converted
}

func (e *Entry) addMlx4AV(av *mlx4.AV) {
	e.explain("av.port_pd", hex32(av.PortPD), fmt.Sprintf("port %d", av.PortPD>>24&3))
	e.add("av.g_slid", hex32(av.GSLID))
	e.add("av.dlid", hex32(av.DLID))
	e.add("av.gid_index", av.GIDIndex)
	e.add("av.stat_rate", av.StaticRate)
	e.add("av.hop_limit", av.HopLimit)
	e.add("av.sl_tclass_flowlabel", hex32(av.SLTClassFlowLabel))
	e.add("av.dgid", roce.GID(av.GID))
	e.add("dqpn", hex32(av.DestQP))
	e.add("qkey", hex32(av.QKey))
	e.add("vlan", hex32(av.VLAN))
	e.add("mac", net.HardwareAddr(av.MAC[:]).String())
}
