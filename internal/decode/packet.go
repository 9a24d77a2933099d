package decode

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/roce"
)

const (
	bthLen = 12
	// The specification leaves the opcodes from this one on to manufacturers.
	firstVendorOpcode = 0xc0
)

// A packet is as much as can be read of a RoCEv2 packet whose BTH is whole.
type packet struct {
	roce.Packet
	headers   roce.Headers // those that could be read
	length    int          // of the payload as it was sent, or -1 if unknown
	truncated bool         // by the capture
	icrcOK    bool
	malformed string
	foreign   bool // its opcode is some manufacturer's own
	message   *cm.Message

	retransmission bool
}

// Packet describes an IP packet on one line, with its addresses.
func Packet(ip []byte) string {
	var p packet
	if reason := p.read(ip); reason != notSkipped {
		return fmt.Sprintf("%d bytes, %v", len(ip), reason)
	}
	return p.String()
}

// Transport describes an IP packet on one line, without its addresses.
func Transport(ip []byte) string {
	var p packet
	if p.read(ip) != notSkipped {
		return Packet(ip)
	}
	return p.transport()
}

func (p *packet) read(ip []byte) skipReason {
	*p = packet{length: -1}
	datagram, err := p.Route.Decode(ip)
	p.truncated = errors.Is(err, roce.ErrTruncated)
	switch {
	case errors.Is(err, roce.ErrNotRoCE):
		return skipOther
	case len(datagram) < bthLen && p.truncated:
		return skipCut
	case len(datagram) < bthLen:
		return skipMalformed
	}
	p.icrcOK = !p.truncated && roce.Verify(ip[:p.Len()+len(datagram)])

	// The UDP length is the last field but one before the datagram.
	const udpLen = 8
	sent := int(be.Uint16(ip[p.Len()-4:])) - udpLen
	rest, pad, err := p.DecodeHeaders(datagram)
	switch length := sent - (len(datagram) - len(rest)) - pad - roce.ICRCLen; {
	case errors.Is(err, roce.ErrOpcode) && p.Opcode >= firstVendorOpcode:
		p.foreign = true
	case errors.Is(err, roce.ErrOpcode):
		p.malformed = "unknown opcode"
	case err != nil && p.truncated: // the capture kept too little to tell
	case err != nil || length < 0:
		p.malformed = "too short for its headers"
	default:
		p.headers, p.length, p.Payload = p.Opcode.Headers(), length, rest[:min(length, len(rest))]
		p.readPayload(sent)
	}
	return notSkipped
}

func (p *packet) readPayload(sent int) {
	switch {
	case sent%4 != 0:
		p.malformed = "not a whole number of words"
	case p.length > roce.MTU4096.Bytes():
		p.malformed = "longer than any MTU; captured before segmentation?"
	case p.Opcode != roce.CNP && p.length > 0 && !p.Opcode.Operation().HasPayload():
		p.malformed = "this opcode has no payload"
	case p.DestQP == roce.GSIQPN && p.Opcode.Service() == roce.UD && len(p.Payload) == p.length:
		m := new(cm.Message)
		if err := m.Decode(p.Payload); err == nil {
			p.message = m
		} else if errors.Is(err, cm.ErrMalformed) {
			p.malformed = "bad CM message"
		}
	}
}

func (p *packet) has(h roce.Headers) bool { return p.headers&h != 0 }

// isDC reports whether the packet has a DC header that could be read.
func (p *packet) isDC() bool { return p.length >= 0 && p.Opcode.Service() == roce.DC }

// nak returns what a negative acknowledgement says, or nothing.
func (p *packet) nak() string {
	switch {
	case !p.has(roce.HasAETH) || p.AETH.Syndrome.IsAck() || p.Connect.Accepted:
		return ""
	case p.isDC() && p.AETH.Syndrome == roce.DCConnection:
		return fmt.Sprintf("NAK (DC connection refused: %v)", roce.Refusal(p.AETH.MSN))
	}
	return p.AETH.Syndrome.String()
}

func (p *packet) dcFields() (f fields) {
	f.add("src_qp", hex32(p.DC.Source))
	f.add("dct", hex32(p.DC.Target))
	if p.Opcode.Operation() != roce.Connect {
		f.add("session", hex32(p.DC.Session))
		return f
	}
	f.add("dc_key", hex64(p.Connect.AccessKey))
	if p.Connect.Reconnect {
		f.add("next_psn", p.Connect.NextPSN)
	}
	return f
}

func (p *packet) atomicFields() (f fields) {
	op := p.Opcode.Operation()
	f.add("addr", hex64(p.AtomicETH.Addr))
	f.add("rkey", hex32(p.AtomicETH.RKey))
	if op == roce.FetchAdd || op == roce.MaskedFetchAdd {
		f.add("add", hex64(p.AtomicETH.SwapAdd))
	} else {
		f.add("compare", hex64(p.AtomicETH.Compare))
		f.add("swap", hex64(p.AtomicETH.SwapAdd))
	}
	switch op {
	case roce.MaskedFetchAdd:
		f.add("boundaries", hex64(p.Masks.SwapAdd))
	case roce.MaskedCompareSwap:
		f.add("compare_mask", hex64(p.Masks.Compare))
		f.add("swap_mask", hex64(p.Masks.SwapAdd))
	}
	if op.IsMasked() {
		f.add("size", p.Masks.Size)
	}
	return f
}

// extended lists the fields of the extended headers.
func (p *packet) extended() (f fields) {
	if p.isDC() {
		f = p.dcFields()
	}
	if p.has(roce.HasDETH) {
		f.add("src_qp", hex32(p.DETH.SrcQP))
		f.add("qkey", hex32(p.DETH.QKey))
	}
	if p.has(roce.HasXRCETH) {
		f.add("srq", hex32(p.SRQ))
	}
	if p.has(roce.HasRETH) {
		f.add("addr", hex64(p.RETH.Addr))
		f.add("rkey", hex32(p.RETH.RKey))
		f.add("dma_len", p.RETH.Len)
	}
	if p.has(roce.HasAtomicETH) {
		f = append(f, p.atomicFields()...)
	}
	if p.has(roce.HasAETH) {
		f.add("syndrome", hex32(p.AETH.Syndrome))
		f.add("msn", p.AETH.MSN)
	}
	if p.has(roce.HasAtomicAckETH) {
		f.add("original", hex64(p.Original))
	}
	if p.has(roce.HasImm) {
		f.add("imm", hex32(p.Imm))
	}
	if p.has(roce.HasIETH) {
		f.add("invalidate_rkey", hex32(p.InvalidateRKey))
	}
	return f
}

func (p *packet) String() string { return fmt.Sprintf("%v > %v %s", p.Src, p.Dst, p.transport()) }

func (p *packet) transport() string {
	var b strings.Builder
	if p.message != nil {
		b.WriteString("CM " + p.message.String())
	} else {
		fmt.Fprintf(&b, "%v qp=%v psn=%d", p.Opcode, p.DestQP, p.PSN)
		for _, f := range p.extended() {
			fmt.Fprintf(&b, " %s=%v", f.Name, f.Value)
		}
		if p.length > 0 || p.length == 0 && p.Opcode.Operation().HasPayload() {
			fmt.Fprintf(&b, " len=%d", p.length)
		}
	}
	if p.PKey != roce.DefaultPKey {
		fmt.Fprintf(&b, " pkey=%v", p.PKey)
	}
	for _, word := range chosen(
		choice{p.AckReq, "ack_req"},
		choice{p.Solicited, "solicited"},
		choice{p.ECN() == roce.CongestionExperienced, "ecn_ce"},
		choice{p.Connect.Accepted, "[connected]"},
		choice{p.nak() != "", "[" + p.nak() + "]"},
		choice{p.foreign, "[a manufacturer's opcode]"},
		choice{p.retransmission, "[retransmission]"},
		choice{p.truncated, "[truncated]"},
		choice{!p.truncated && !p.icrcOK, "[bad ICRC]"},
		choice{p.malformed != "", "[malformed: " + p.malformed + "]"},
	) {
		b.WriteString(" " + word)
	}
	return b.String()
}

// object lists the members of the packet's JSON object.
func (p *packet) object() fields {
	var icrcOK any
	if !p.truncated {
		icrcOK = p.icrcOK
	}
	var f fields
	f.add("src", p.Src)
	f.add("dst", p.Dst)
	f.add("src_port", p.SrcPort)
	f.add("traffic_class", p.TrafficClass)
	f.add("opcode", p.Opcode.String())
	f.add("qp", p.DestQP)
	f.add("psn", p.PSN)
	f.add("pkey", p.PKey)
	f.add("ack_req", p.AckReq)
	f.add("solicited", p.Solicited)
	f = append(f, p.extended()...)
	if p.length >= 0 {
		f.add("len", p.length)
	}
	if nak := p.nak(); nak != "" {
		f.add("nak", nak)
	}
	if p.Connect.Accepted {
		f.add("connected", true)
	}
	if p.message != nil {
		f.add("cm", p.message.Kind.String())
		f.add("cm_text", p.message.String())
	}
	if p.malformed != "" {
		f.add("malformed", p.malformed)
	}
	f.add("retransmission", p.retransmission)
	f.add("icrc_ok", icrcOK)
	return f
}
