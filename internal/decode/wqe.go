package decode

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

var layoutNames = [...]string{
	mlx5.Connected: "RC or UC", mlx5.Datagram: "UD", mlx5.Extended: "XRC", mlx5.Dynamic: "DC",
	mlx5.Ethernet: "Ethernet",
}

// twoGiB is what a byte count of 0 stands for.
const twoGiB = 1 << 31

// Offsets in the control segment.
const (
	ctrlDS        = 7
	ctrlSignature = 8 // which MLX5_QP_SIGNATURE fills
)

// SendWQE explains the mlx5 send WQE at the start of b.
func SendWQE(b []byte, layout mlx5.Layout) Entry { return sendWQE(b, wqeFormat{layout: layout}) }

// A wqeFormat is all that is needed to decode a send WQE, beside its bytes.
type wqeFormat struct {
	layout  mlx5.Layout
	compact bool // its address vector is InfiniBand's short one, which RoCE and rxed's card cannot use
}

// Offsets in a WQE that starts with an address vector.
const (
	avExtendedByte   = mlx5.SegmentSize + 8
	avExtended       = 0x80
	avCompactEnd     = 2 * mlx5.SegmentSize
	avGlobalSegments = 2 // which a compact one lacks
)

func (f wqeFormat) decode(w *mlx5.SendWQE, b []byte) error {
	if !f.compact {
		return w.Decode(b, f.layout)
	}
	whole := slices.Concat(b[:avCompactEnd], make([]byte, avGlobalSegments*mlx5.SegmentSize),
		b[avCompactEnd:min(len(b), mlx5.MaxSendWQE)])
	whole[ctrlDS] += avGlobalSegments
	whole[avExtendedByte] |= avExtended
	err := w.Decode(whole, f.layout)
	w.Size -= avGlobalSegments
	return err
}

func sendWQE(b []byte, format wqeFormat) Entry {
	var w mlx5.SendWQE
	e := Entry{Kind: "mlx5 send WQE (" + layoutNames[format.layout] + ")", Summary: count(len(b), "byte")}
	e.Problem = format.decode(&w, b)
	if len(b) < mlx5.SegmentSize {
		return e
	}
	e.Summary = fmt.Sprintf("%v on QP %v, WQE %d", w.Opcode, hex32(w.QPN), w.Index)
	e.addCtrl(&w.Ctrl, b[ctrlSignature])

	size := int(w.Size) * mlx5.SegmentSize
	// A bad byte count in the data leaves all that comes before it good.
	failed, ok := errors.AsType[*mlx5.FieldError](e.Problem)
	if !ok || failed.Field == "byte_count" && sendsPackets(w.Opcode) {
		e.addSegments(&w, format)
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

// sendsPackets reports whether a WQE goes to a peer, and so starts with whatever says where.
func sendsPackets(op mlx5.Opcode) bool {
	return !slices.Contains([]mlx5.Opcode{mlx5.OpNop, mlx5.OpUMR, mlx5.OpSetPSV, mlx5.OpDump, mlx5.OpMMO}, op)
}

func (e *Entry) addSegments(w *mlx5.SendWQE, format wqeFormat) {
	switch w.Opcode {
	case mlx5.OpNop: // it has no segments
	case mlx5.OpUMR:
		if format.layout == mlx5.Extended {
			e.add("xrc_srqn", hex32(w.SRQ))
		}
		e.addUMR(w)
	case mlx5.OpSetPSV:
		e.Summary += fmt.Sprintf(", PSV %v", hex32(w.PSV.Index))
		e.add("psv_index", hex32(w.PSV.Index))
		e.add("transient_signature", hex64(w.PSV.Seed))
	case mlx5.OpMMO:
		e.addMemcpy(&w.Memcpy)
	case mlx5.OpDump:
		e.addData(w.Data)
	default:
		e.addRequest(w, format)
	}
}

func (e *Entry) addRequest(w *mlx5.SendWQE, format wqeFormat) {
	switch format.layout {
	case mlx5.Datagram:
		e.add("av.qkey", hex32(w.AV.QKey))
		e.add("av.dqp", hex32(w.AV.DestQP))
		e.addPath(&w.AV, format)
	case mlx5.Dynamic:
		e.Summary += fmt.Sprintf(", to DCT %v", hex32(w.AV.DestQP))
		e.add("dci_stream_channel_id", w.Stream)
		e.add("av.dc_key", hex64(w.AV.DCKey))
		e.add("av.dct", hex32(w.AV.DestQP))
		e.addPath(&w.AV, format)
	case mlx5.Extended:
		e.add("xrc_srqn", hex32(w.SRQ))
	case mlx5.Ethernet:
		e.addEthernet(&w.Ethernet)
		e.addDataAfter(len(w.Ethernet.Headers), w.Data)
		return
	}
	if w.Opcode.HasRemote() {
		e.addRemote(w.RemoteAddr, w.RKey)
	}
	switch {
	case w.Opcode == mlx5.OpMaskedFetchAdd:
		e.add("add", hex64(w.SwapAdd))
		e.explain("field_boundary", hex64(w.SwapAddMask), "no carry leaves these bits")
	case w.Opcode == mlx5.OpMaskedCompareSwap:
		e.addAtomic(w.SwapAdd, w.Compare)
		e.add("swap_mask", hex64(w.SwapAddMask))
		e.add("compare_mask", hex64(w.CompareMask))
	case w.Opcode.IsAtomic():
		e.addAtomic(w.SwapAdd, w.Compare)
	}
	e.addData(w.Data)
}

func (e *Entry) addPath(av *mlx5.AV, format wqeFormat) {
	if format.compact {
		e.explain("av.rlid", hex32(av.SrcPort), "the address vector is compact, which only InfiniBand allows")
		return
	}
	e.add("av.sl", av.SL)
	e.explain("av.rlid", hex32(av.SrcPort), "on RoCEv2, the UDP source port")
	e.add("av.rmac", net.HardwareAddr(av.MAC[:]).String())
	e.add("av.tclass", hex32(av.TrafficClass))
	e.add("av.hop_limit", av.HopLimit)
	e.add("av.gid_index", av.GIDIndex)
	e.add("av.flow_label", hex32(av.FlowLabel))
	e.add("av.rgid", roce.GID(av.GID))
}

func (e *Entry) addEthernet(s *mlx5.EthernetSegment) {
	e.explain("eth.l3_csum", s.IPChecksum, list(choice{s.IPChecksum, "the card fills in the IP checksum"}))
	e.explain("eth.l4_csum", s.L4Checksum, list(choice{s.L4Checksum, "and that of TCP or UDP"}))
	e.add("eth.mss", s.MSS)
	if s.InsertVLAN {
		e.explain("eth.vlan_tci", hex32(s.VLAN), "the card inserts this tag")
		return
	}
	e.explain("eth.inline_hdr_sz", len(s.Headers),
		list(choice{len(s.Headers) == 0, "a card whose min_wqe_inline_mode is not 0 refuses that"}))
	e.addBytes("eth.inline_hdr", s.Headers)
}

func (e *Entry) addMemcpy(m *mlx5.Memcpy) {
	e.Summary += ", copy " + count(m.Len, "byte")
	e.add("mmo_meta.local_key", hex32(m.ScratchKey))
	e.add("mmo_meta.local_address", hex64(m.Scratch))
	e.addPointer("src", mlx5.Data{Len: m.Len, LKey: m.SrcKey, Addr: m.Src})
	e.add("dest.lkey", hex32(m.DstKey))
	e.add("dest.addr", hex64(m.Dst))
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

func (e *Entry) addData(segments []mlx5.Data) { e.addDataAfter(0, segments) }

// addDataAfter is addData for a message that starts with some bytes from elsewhere.
func (e *Entry) addDataAfter(headers int, segments []mlx5.Data) {
	total := uint64(headers)
	inline := false
	for i, d := range segments {
		name := fmt.Sprintf("data[%d]", i)
		total += uint64(d.Len)
		if d.Inline == nil {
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
		e.add(fmt.Sprintf("segment[%d]", i), wordsOf(b))
	}
}

func wordsOf(segment []byte) string {
	return fmt.Sprintf("%x %x %x %x", segment[:4], segment[4:8], segment[8:12], segment[12:16])
}

// RecvWQE explains an mlx5 receive WQE. For an SRQ, b starts after the link.
func RecvWQE(b []byte) Entry {
	segments, err := mlx5.DecodeRecv(nil, b)
	e := Entry{Kind: "mlx5 receive WQE", Summary: count(len(segments), "SGE"), Problem: err}
	e.addData(segments)
	return e
}
