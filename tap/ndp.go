package tap

import (
	"net/netip"
	"time"
)

const (
	ndHopLimit = 255 // proves that no router passed the message on

	ndSolicited = 0x40
	ndOverride  = 0x20

	ndSourceMAC = 1
	ndTargetMAC = 2
)

var allNodes = netip.IPv6LinkLocalAllNodes()

// ndMessage is a neighbour solicitation or advertisement of RFC 4861.
type ndMessage struct {
	Type, Code uint8
	Checksum   uint16
	Flags      uint8
	_          [3]byte
	Target     [16]byte
}

type ndOption struct {
	Type  uint8
	Units uint8 // of 8 bytes
	MAC   mac
}

// macOption is the type of the option in which m's sender gives its address.
func (m *ndMessage) macOption() uint8 {
	if m.Type == ndSolicitation {
		return ndSourceMAC
	}
	return ndTargetMAC
}

func solicitedNode(a netip.Addr) netip.Addr {
	b := a.As16()
	return netip.AddrFrom16([16]byte{0: 0xff, 1: 0x02, 11: 0x01, 12: 0xff, 13: b[13], 14: b[14], 15: b[15]})
}

func (h *host) sendND(to mac, src, dst netip.Addr, m ndMessage) {
	payload := append(encode(m), encode(ndOption{Type: m.macOption(), Units: 1, MAC: h.mac})...)
	h.sendControl(to, &datagram{src: src, dst: dst, protocol: protocolICMPv6, hopLimit: ndHopLimit, payload: payload})
}

func (h *host) advertise(to mac, dst, target netip.Addr, flags uint8) {
	h.sendND(to, target, dst, ndMessage{Type: ndAdvertisement, Flags: flags, Target: target.As16()})
}

func (h *host) receiveND(now time.Time, from mac, d *datagram) {
	var m ndMessage
	options, ok := decode(d.payload, &m)
	if !ok || m.Code != 0 || d.hopLimit != ndHopLimit {
		return
	}
	given := from
	for len(options) > 0 {
		var o ndOption
		if _, ok := decode(options, &o); !ok || o.Units == 0 || 8*int(o.Units) > len(options) {
			return
		}
		if o.Type == m.macOption() {
			given = o.MAC
		}
		options = options[8*int(o.Units):]
	}

	switch target := netip.AddrFrom16(m.Target); {
	case m.Type == ndAdvertisement:
		if h.neighbours[target] != nil {
			h.learn(now, target, given)
		}
	case !h.owns(target): // it asks for another host
	case d.src.IsUnspecified(): // somebody is about to take the address
		h.advertise(groupMAC(allNodes), allNodes, target, ndOverride)
	default:
		h.learn(now, d.src, given)
		h.advertise(given, d.src, target, ndSolicited|ndOverride)
	}
}
