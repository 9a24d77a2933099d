package decode

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

var layoutNames = [...]string{
	mlx5.Connected: "RC or UC", mlx5.Datagram: "UD", mlx5.Extended: "XRC", mlx5.Dynamic: "DC", mlx5.Ethernet: "Ethernet",
}

// twoGiB is what a byte count of 0 stands for.
const twoGiB = 1 << 31

// ctrlSignature is the byte of the control segment that MLX5_QP_SIGNATURE fills.
const ctrlSignature = 8

// SendWQE explains the mlx5 send WQE at the start of b.
func SendWQE(b []byte, layout mlx5.Layout) Entry {
	var w mlx5.SendWQE
	e := Entry{Kind: "mlx5 send WQE (" + layoutNames[layout] + ")", Summary: count(len(b), "byte"), Problem: w.Decode(b, layout)}
	if len(b) < mlx5.SegmentSize {
		return e
	}
	e.Summary = fmt.Sprintf("%v on QP %v, WQE %d", w.Opcode, hex32(w.QPN), w.Index)
	e.addCtrl(&w.Ctrl, b[ctrlSignature])

	size := int(w.Size) * mlx5.SegmentSize
	// A bad byte count leaves all that comes before it good.
	if failed, ok := errors.AsType[*mlx5.FieldError](e.Problem); !ok || failed.Field == "byte_count" {
		e.addSegments(&w, layout)
	} else {
		e.addWords(b[mlx5.SegmentSize:min(max(size, mlx5.SegmentSize), len(b))])
	}
	return e
}

func (e *Entry) addCtrl(c *mlx5.Ctrl, signature byte) {
	const completionMode, fenceMode = 3 << 2, 7 << 5
	e.add("opmod", hex32(c.OpMod))
	e.add("wqe_index", c.Index)
	e.explain("opcode", hex32(c.Opcode), c.Opcode.String())
	e.add("qpn", hex32(c.QPN))
	e.explain("ds", c.Size, count(int(c.Size)*mlx5.SegmentSize, "byte")+" in "+count(c.Blocks(), "block"))
	e.add("signature", hex32(signature))
	e.explain("fm_ce_se", hex32(c.Flags), list(
		choice{c.Flags.Fenced(), "fence"},
		choice{c.Flags&fenceMode == mlx5.CtrlSmallFence, "small fence"},
		choice{c.Flags&completionMode >= mlx5.CtrlSignaled, "signaled"},
		choice{c.Flags&mlx5.CtrlSolicited != 0, "solicited"}))
	e.explain("imm", hex32(c.Imm), list(
		choice{c.Opcode == mlx5.OpSendImm || c.Opcode == mlx5.OpWriteImm, "immediate data"},
		choice{c.Opcode == mlx5.OpSendInvalidate, "the rkey to invalidate"},
		choice{c.Opcode == mlx5.OpUMR, "the key to change"}))
}

func (e *Entry) addSegments(w *mlx5.SendWQE, layout mlx5.Layout) {
	if w.Opcode == mlx5.OpNop {
		return
	}
	switch layout {
	case mlx5.Datagram:
		e.add("av.qkey", hex32(w.AV.QKey))
		e.add("av.dqp", hex32(w.AV.DestQP))
		e.add("av.sl", w.AV.SL)
		e.explain("av.rlid", hex32(w.AV.SrcPort), "on RoCEv2, the UDP source port")
		e.add("av.tclass", hex32(w.AV.TrafficClass))
		e.add("av.hop_limit", w.AV.HopLimit)
		e.add("av.gid_index", w.AV.GIDIndex)
		e.add("av.flow_label", hex32(w.AV.FlowLabel))
		e.add("av.rgid", roce.GID(w.AV.GID))
	case mlx5.Extended:
		e.add("xrc_srqn", hex32(w.SRQ))
	}
	if w.Opcode == mlx5.OpUMR {
		e.addUMR(&w.UMR)
		return
	}
	if w.Opcode.HasRemote() {
		e.addRemote(w.RemoteAddr, w.RKey)
	}
	if w.Opcode.IsAtomic() {
		e.addAtomic(w.SwapAdd, w.Compare)
	}
	e.addData(w.Data)
}

func (e *Entry) addRemote(addr uint64, rkey uint32) {
	e.Summary += fmt.Sprintf(", raddr %v rkey %v", hex64(addr), hex32(rkey))
	e.add("raddr", hex64(addr))
	e.add("rkey", hex32(rkey))
}

func (e *Entry) addAtomic(swapAdd, compare uint64) {
	e.add("swap_add", hex64(swapAdd))
	e.add("compare", hex64(compare))
}

func (e *Entry) addUMR(u *mlx5.UMR) {
	e.add("umr.check_free", u.CheckFree)
	e.add("umr.check_qpn", u.CheckQPN)
	e.add("mkey.free", u.Free)
	e.explain("mkey.qpn", hex32(u.QPN), list(choice{u.QPN == mlx5.AnyQP, "any QP"}))
	e.add("mkey.tag", hex32(u.Tag))
	if u.Free {
		e.Summary += ", invalidate"
		return
	}
	e.Summary += ", bind " + count(u.Len, "byte")
	e.explain("mkey.access_flags", hex32(u.Access), list(
		choice{u.Access&mlx5.UMRLocalWrite != 0, "local write"}, choice{u.Access&mlx5.UMRRemoteRead != 0, "remote read"},
		choice{u.Access&mlx5.UMRRemoteWrite != 0, "remote write"}, choice{u.Access&mlx5.UMRAtomic != 0, "atomic"}))
	e.add("mkey.start_addr", hex64(u.Start))
	e.add("mkey.len", hex64(u.Len))
	e.addPointer("klm", u.Region)
}

func (e *Entry) addData(segments []mlx5.Data) {
	var total uint64
	inline := false
	for i, d := range segments {
		name := fmt.Sprintf("data[%d]", i)
		if total += uint64(d.Len); d.Inline == nil {
			e.addPointer(name, d)
			continue
		}
		e.explain(name+".byte_count", d.Len, "inline")
		e.addBytes(name+".inline", d.Inline)
		inline = inline || d.Len > 0
	}
	if e.Problem == nil {
		e.Summary += ", " + count(total, "byte") + list(choice{inline, " inline"})
	}
}

func (e *Entry) addPointer(name string, d mlx5.Data) {
	e.explain(name+".byte_count", d.Len, list(choice{d.Len == twoGiB, "written as 0, which means 2 GiB"}))
	e.add(name+".lkey", hex32(d.LKey))
	e.add(name+".addr", hex64(d.Addr))
}

// addBytes shows data in hexadecimal, and also quoted if it is text.
func (e *Entry) addBytes(name string, b []byte) {
	if len(b) == 0 {
		return
	}
	text := strings.TrimRight(string(b), "\x00")
	isText := len(text) >= 4 && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	e.explain(name, hex.EncodeToString(b), list(choice{isText, fmt.Sprintf("%q", text)}))
}

// addWords shows the segments after the control segment, undecoded.
func (e *Entry) addWords(b []byte) {
	for i := 1; len(b) >= mlx5.SegmentSize; i, b = i+1, b[mlx5.SegmentSize:] {
		e.add(fmt.Sprintf("segment[%d]", i), fmt.Sprintf("%x %x %x %x", b[:4], b[4:8], b[8:12], b[12:16]))
	}
}

// RecvWQE explains an mlx5 receive WQE. For an SRQ, b starts after the link.
func RecvWQE(b []byte) Entry {
	segments, err := mlx5.DecodeRecv(nil, b)
	e := Entry{Kind: "mlx5 receive WQE", Summary: count(len(segments), "SGE"), Problem: err}
	e.addData(segments)
	return e
}
