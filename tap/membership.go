package tap

import "net/netip"

// A switch may forward a multicast group only to the ports that have reported being
// members: in IGMP for IPv4, and in MLD for IPv6. The host reports in IGMPv2 and
// MLDv1, which every router and switch that sends queries understands.

const (
	igmpQuery  = 0x11
	igmpReport = 0x16
	igmpLeave  = 0x17
)

// igmpMessage is that of RFC 2236.
type igmpMessage struct {
	Type, MaxDelay uint8
	Checksum       uint16
	Group          [4]byte
}

// mldMessage is that of RFC 2710.
type mldMessage struct {
	Type, Code         uint8
	Checksum, MaxDelay uint16
	_                  uint16
	Group              [16]byte
}

func (h *host) join(group netip.Addr) error {
	return h.groups.join(group, func() error {
		h.report(group, true)
		return nil
	})
}

func (h *host) leave(group netip.Addr) {
	if h.groups.leave(group) {
		h.report(group, false)
	}
}

func (h *host) report(group netip.Addr, member bool) {
	d := datagram{dst: group, hopLimit: 1, routerAlert: true}
	if group.Is4() {
		m := igmpMessage{Type: igmpReport, Group: group.As4()}
		if !member {
			m.Type, d.dst = igmpLeave, netip.AddrFrom4([4]byte{224, 0, 0, 2})
		}
		d.src, d.protocol, d.payload = h.sourceFor(group), protocolIGMP, encode(m)
	} else {
		m := mldMessage{Type: mldReport, Group: group.As16()}
		if !member {
			m.Type, d.dst = mldDone, netip.IPv6LinkLocalAllRouters()
		}
		d.src, d.protocol, d.payload = h.linkLocal(), protocolICMPv6, encode(m)
	}
	if d.src.IsValid() {
		h.sendControl(groupMAC(d.dst), &d)
	}
}

// linkLocal returns the source that MLD requires.
func (h *host) linkLocal() netip.Addr {
	for _, p := range h.addrs {
		if a := p.Addr(); a.Is6() && a.IsLinkLocalUnicast() {
			return a
		}
	}
	return netip.IPv6Unspecified()
}

func (h *host) receiveIGMP(d *datagram) {
	var m igmpMessage
	if _, ok := decode(d.payload, &m); ok && m.Type == igmpQuery {
		h.answerQuery(netip.AddrFrom4(m.Group))
	}
}

func (h *host) receiveMLD(d *datagram) {
	var m mldMessage
	if _, ok := decode(d.payload, &m); ok {
		h.answerQuery(netip.AddrFrom16(m.Group))
	}
}

// answerQuery reports one group, or for the unspecified address all of its family.
func (h *host) answerQuery(asked netip.Addr) {
	for group := range h.groups {
		if group == asked || asked.IsUnspecified() && group.Is4() == asked.Is4() {
			h.report(group, true)
		}
	}
}
