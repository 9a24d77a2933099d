package nic

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

var (
	errMalformed = &diag.Reason{Name: "malformed_packet", Routine: true}
	errICRC      = &diag.Reason{Name: "bad_icrc", Routine: true}
	errForNoQP   = &diag.Reason{Name: "packet_for_no_qp", Routine: true}
)

// Receive takes a packet for one of the card's addresses, or for a multicast group. p
// is what was decoded of raw, and malformed is the error if that failed. Both must last
// until the next commit. intact says that nothing can have touched the packet since a
// card made it, so that it needs no ICRC.
func (c *Card) Receive(p *roce.Packet, raw []byte, malformed error, intact bool) {
	if !c.acceptPacket(p, raw, malformed, intact) {
		return
	}
	if p.Dst.IsMulticast() {
		c.Counters[diag.MulticastRcvPackets]++
		c.receiveMulticast(p, raw)
		return
	}
	c.Counters[diag.UnicastRcvPackets]++
	if c.Filtered != nil && c.Filtered(p) {
		return
	}
	n := p.DestQP
	if p.Opcode.Service() == roce.DC && !p.Opcode.Operation().IsResponse() {
		n = p.DC.Target // which finds the responder that it has lent
	}
	if n == roce.GSIQPN {
		c.receiveMAD(p, raw)
	} else if q := c.QP(n); q != nil {
		q.Receive(p, raw)
	} else {
		c.drop(p.Opcode.String(), errForNoQP.Because("it came from %v, but %v", p.Src, c.WhyNoQP(n)))
	}
}

// acceptPacket is the port's part in receiving. It counts the packet, and checks its
// invariant CRC (ICRC), which covers all that no router changes.
func (c *Card) acceptPacket(p *roce.Packet, raw []byte, malformed error, intact bool) bool {
	switch {
	case c.Down: // no cable, so nothing arrived
	case malformed != nil:
		c.Counters[diag.RcvErrors]++
		c.drop("packet", errMalformed.Because("%d bytes: %v", len(raw), malformed))
	case !intact && !roce.Verify(raw):
		c.Counters[diag.RcvErrors]++
		c.Counters[diag.ICRCErrors]++
		c.drop(p.Opcode.String(), errICRC.Because(
			"its ICRC is wrong; it claims to be PSN %d from %v for QP %v", p.PSN, p.Src, p.DestQP))
	case p.Version != 0:
		c.Counters[diag.RcvErrors]++
		c.drop(p.Opcode.String(), errMalformed.Because("%v sent transport header version %d", p.Src, p.Version))
	default:
		c.Counters[diag.RcvPackets]++
		c.Counters[diag.RcvBytes] += uint64(len(raw))
		if p.Opcode != roce.CNP {
			return true
		}
		c.receiveCNP(p)
	}
	return false
}

// receiveCNP has a QP slow down, because its packets have met congestion.
func (c *Card) receiveCNP(p *roce.Packet) {
	if q := c.QP(p.DestQP); q != nil && q.HandleCNP(p) {
		c.Counters[diag.CNPsHandled]++
	} else {
		c.Counters[diag.CNPsIgnored]++
	}
}

func (c *Card) drop(what string, why *diag.Failure) {
	c.engine.Publish(diag.Event{Kind: diag.PacketDrop, Device: c.Name, What: what, Outcome: "dropped", Failure: why})
}
