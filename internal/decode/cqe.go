package decode

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/mlx5"
)

const cqeKind = "mlx5 CQE"

// Offsets in a CQE of what no verb shows. UCX prints hw_err_synd and its type as hw_synd.
const (
	cqeTimestamp        = 48
	cqeHardwareSyndrome = 52
	cqeHardwareType     = 53
	cqeSignature        = 62
)

// CQE explains a 64-byte mlx5 CQE.
func CQE(b []byte) Entry { return cqeOf(b, 0) }

// cqeOf is CQE for a queue whose number may be known. The errors of an Ethernet receive queue lack it.
func cqeOf(b []byte, queue uint32) Entry {
	e := Entry{Kind: cqeKind, Summary: count(len(b), "byte")}
	if len(b) != mlx5.CQESize {
		e.Problem = fmt.Errorf("a CQE has %d bytes", mlx5.CQESize)
		return e
	}
	var c mlx5.CQE
	c.Decode(b)
	e.explain("opcode", hex32(c.Opcode), c.Opcode.String())
	e.add("owner", c.Owner)
	switch {
	case c.Opcode == mlx5.CQEInvalid:
		e.Summary = "an empty slot, which the card has not written"
		e.doubtful = c.Format != mlx5.CQEPlain || c.Solicited
		return e
	case c.Format == mlx5.CQECompressed && !c.Opcode.IsError():
		e.Summary, e.doubtful = "a block of compressed CQEs", true
		e.note("its entries make sense only with the title CQE before it, and are not decoded")
		return e
	case c.Opcode == mlx5.CQESignatureError:
		e.addSignatureError(&c)
		return e
	case c.QPN == 0 && queue == 0 && c.Opcode != mlx5.CQEResize && c.VendorSyndrome != mlx5.VendorRecvKey:
		e.Problem = errors.New("the QP number is 0, so this is hardly a CQE: are rows missing, or two dumps mixed?")
	}

	request := c.Opcode == mlx5.CQERequest || c.Opcode == mlx5.CQERequestError
	e.Summary = fmt.Sprintf("%v on QP %v, WQE %d", c.Opcode, hex32(c.QPN), c.Counter)
	if c.QPN == 0 && queue != 0 {
		e.Summary = fmt.Sprintf("%v on queue %v, WQE %d", c.Opcode, hex32(queue), c.Counter)
		e.note("the queue's number is from the title")
	}
	if request {
		e.Summary += fmt.Sprintf(" (%v)", c.WQEOpcode)
		e.explain("wqe_opcode", hex32(c.WQEOpcode), c.WQEOpcode.String())
	}
	e.add("qpn", hex32(c.QPN))
	e.add("wqe_counter", c.Counter)
	e.add("srqn_uidx", hex32(c.UserIndex))
	if c.Opcode.IsError() {
		f := failure{c.Syndrome, c.VendorSyndrome, c.WQEOpcode}
		e.Summary += ": " + e.addFailure(f)
		e.addHardwareSyndrome(f, b[cqeHardwareSyndrome], b[cqeHardwareType]>>4)
	} else {
		e.addCompletion(&c, b, request)
	}
	e.add("signature", hex32(b[cqeSignature]))
	e.doubtful = unusual(&c, b)
	return e
}

func (e *Entry) addSignatureError(c *mlx5.CQE) {
	s, domain := &c.Signature, "on the wire"
	if s.InMemory {
		domain = "in memory"
	}
	wrong := list(choice{s.Syndrome&mlx5.BadGuard != 0, "guard"},
		choice{s.Syndrome&mlx5.BadAppTag != 0, "application tag"},
		choice{s.Syndrome&mlx5.BadRefTag != 0, "reference tag"})
	e.doubtful = wrong == "" || s.Key == 0
	e.Summary = fmt.Sprintf("%v on key %v: wrong %s %s, at offset %d",
		c.Opcode, hex32(s.Key), cmp.Or(wrong, "signature"), domain, s.Offset)
	e.add("qpn", hex32(c.QPN))
	e.add("mkey", hex32(s.Key))
	e.explain("syndrome", hex32(s.Syndrome), wrong)
	e.add("domain", domain)
	e.explain("expected", hex64(s.Expected), "what the card computed")
	e.explain("actual", hex64(s.Actual), "what followed the block")
	e.add("sig_err_offset", hex64(s.Offset))
}

func (e *Entry) addFrame(f *mlx5.FrameInfo) {
	l3, l4 := f.Flags&mlx5.FrameL3, f.Flags&mlx5.FrameL4
	e.add("rss_hash_result", hex32(f.Hash))
	e.add("check_sum", hex32(f.Checksum))
	e.explain("hds_ip_ext", hex32(f.Flags>>8), list(choice{f.Flags&mlx5.FrameL2OK != 0, "L2 good"},
		choice{f.Flags&mlx5.FrameL3OK != 0, "L3 good"}, choice{f.Flags&mlx5.FrameL4OK != 0, "L4 good"}))
	e.explain("l4_hdr_type_etc", hex32(uint8(f.Flags)), list(
		choice{l3 == mlx5.FrameIPv4, "IPv4"}, choice{l3 == mlx5.FrameIPv6, "IPv6"},
		choice{l4 == mlx5.FrameUDP, "UDP"}, choice{l4 != 0 && l4 != mlx5.FrameUDP, "TCP"},
		choice{f.Flags&mlx5.FrameVLANStripped != 0, "VLAN stripped"}))
	e.add("vlan_info", hex32(f.VLAN))
}

func (e *Entry) addCompletion(c *mlx5.CQE, b []byte, request bool) {
	e.add("byte_cnt", c.Len)
	if !request || c.WQEOpcode.Fetches() {
		e.Summary += ", " + count(c.Len, "byte")
	}
	switch c.Opcode {
	case mlx5.CQERecvWriteImm, mlx5.CQERecvSendImm:
		e.explain("imm_inval_pkey", hex32(c.Imm), "immediate data")
	case mlx5.CQERecvSendInvalidate:
		e.explain("imm_inval_pkey", hex32(c.Imm), "the invalidated rkey")
	}
	if !request && c.Format != mlx5.CQEScatter32 {
		e.explain("flags", hex32(c.Network), list(
			choice{c.Network == mlx5.CQEIPv4, "IPv4 header"}, choice{c.Network == mlx5.CQEIPv6, "IPv6 header"}))
		e.add("rqpn", hex32(c.SrcQP))
	}
	if !request && c.Frame != (mlx5.FrameInfo{}) {
		e.addFrame(&c.Frame)
	}
	e.add("solicited", c.Solicited)
	e.explain("format", uint8(c.Format), list(
		choice{c.Format == mlx5.CQEScatter32, "the data is in the first 32 bytes"},
		choice{c.Format == mlx5.CQEScatter64, "the data is in the 64 bytes before the CQE"}))
	if c.Format == mlx5.CQEScatter32 {
		e.addBytes("data", b[:min(c.Len, 32)])
	}
	e.add("timestamp", hex64(c.Timestamp))
}

// unusual reports whether a CQE has values that a card seldom writes. The last
// byte of a misread word can pass for almost any opcode.
func unusual(c *mlx5.CQE, b []byte) bool {
	if c.Opcode.IsError() {
		return cq.StatusOf(c.Syndrome) == cq.GeneralError
	}
	// An error CQE has little but zeros where others have a length and a time.
	noLength := c.Len == 0 && zero(b[cqeTimestamp:cqeHardwareSyndrome]) &&
		cq.StatusOf(mlx5.Syndrome(b[cqeHardwareSyndrome])) != cq.GeneralError
	return noLength || c.Opcode > mlx5.CQEResize || c.Len > twoGiB ||
		c.Opcode == mlx5.CQERequest && !c.WQEOpcode.Valid()
}
