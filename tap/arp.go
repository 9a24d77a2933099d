package tap

import (
	"net/netip"
	"time"
)

const (
	arpRequest = 1
	arpReply   = 2
)

// arpMessage asks for, or gives, the MAC address of an IPv4 address (RFC 826).
type arpMessage struct {
	Format    arpFormat
	Operation uint16
	SenderMAC mac
	Sender    [4]byte
	TargetMAC mac
	Target    [4]byte
}

type arpFormat struct {
	Hardware, Protocol       uint16
	HardwareLen, ProtocolLen uint8
}

var arpEthernetIPv4 = arpFormat{Hardware: 1, Protocol: etherTypeIPv4, HardwareLen: 6, ProtocolLen: 4}

func (h *host) sendARP(to mac, operation uint16, sender, target netip.Addr) {
	m := arpMessage{
		Format: arpEthernetIPv4, Operation: operation, SenderMAC: h.mac, Sender: sender.As4(), Target: target.As4(),
	}
	if operation == arpReply {
		m.TargetMAC = to
	}
	h.transmit(to, etherTypeARP, encode(m))
}

func (h *host) receiveARP(now time.Time, b []byte) {
	var m arpMessage
	if _, ok := decode(b, &m); !ok || m.Format != arpEthernetIPv4 {
		return
	}
	sender, target := netip.AddrFrom4(m.Sender), netip.AddrFrom4(m.Target)
	if h.owns(target) || h.neighbours[sender] != nil {
		h.learn(now, sender, m.SenderMAC)
	}
	if h.owns(target) && m.Operation == arpRequest {
		h.sendARP(m.SenderMAC, arpReply, target, sender)
	}
}
