package tap

import "net/netip"

// IP protocol numbers.
const (
	protocolHopByHop = 0
	protocolICMP     = 1
	protocolIGMP     = 2
	protocolUDP      = 17
	protocolICMPv6   = 58
)

const (
	// ICMP, ICMPv6 and IGMP messages begin alike: a type, a code, a checksum
	// and four more bytes.
	controlChecksum = 2
	minControlLen   = 8
)

// The router alert, as an IPv4 option and as an IPv6 hop-by-hop header.
var (
	routerAlert4 = []byte{0x94, 4, 0, 0}
	routerAlert6 = []byte{protocolICMPv6, 0, 5, 2, 0, 0, 1, 0}
)

// A datagram is an IP packet of either version, as the host sees it.
type datagram struct {
	src, dst    netip.Addr
	protocol    uint8
	hopLimit    uint8
	routerAlert bool // only when sending
	payload     []byte
}

// parseDatagram accepts an unfragmented UDP datagram, or a control message of
// the right IP version with a good checksum.
func parseDatagram(b []byte) (d datagram, ok bool) {
	d.dst = destination(b)
	switch {
	case d.dst.Is4():
		ok = d.parseIPv4(b)
	case d.dst.Is6():
		ok = d.parseIPv6(b)
	}
	if !ok || d.protocol == protocolUDP {
		return d, ok
	}
	rightVersion := d.dst.Is6() == (d.protocol == protocolICMPv6)
	return d, rightVersion && len(d.payload) >= minControlLen && d.controlChecksum() == 0
}

func (d *datagram) parseIPv4(b []byte) (ok bool) {
	header, total := int(b[0]&0xf)*4, int(be.Uint16(b[ipv4TotalLen:]))
	if header < ipv4Len || total < header || total > len(b) {
		return false
	}
	if be.Uint16(b[ipv4Flags:])&ipv4IsFragment != 0 || checksum(0, b[:header]) != 0 {
		return false
	}
	d.src = netip.AddrFrom4([4]byte(b[ipv4Src:]))
	d.hopLimit, d.protocol, d.payload = b[ipv4TTL], b[ipv4Protocol], b[header:total]
	return true
}

func (d *datagram) parseIPv6(b []byte) (ok bool) {
	total := ipv6Len + int(be.Uint16(b[ipv6PayloadLen:]))
	if total > len(b) {
		return false
	}
	d.src = netip.AddrFrom16([16]byte(b[ipv6Src:]))
	d.hopLimit, d.protocol, d.payload = b[ipv6HopLimit], b[ipv6NextHeader], b[ipv6Len:total]
	// MLD comes behind a hop-by-hop header, which starts with the next protocol and
	// with its own length in units of 8 bytes, not counting the first.
	if p := d.payload; d.protocol == protocolHopByHop && len(p) >= 2 {
		d.protocol, d.payload = p[0], p[min(8+8*int(p[1]), len(p)):]
	}
	return true
}

// encode returns a control message with its IP header, filling in its checksum.
func (d *datagram) encode() []byte {
	be.PutUint16(d.payload[controlChecksum:], 0)
	be.PutUint16(d.payload[controlChecksum:], d.controlChecksum())
	if d.dst.Is4() {
		return append(d.ipv4Header(), d.payload...)
	}
	return append(d.ipv6Header(), d.payload...)
}

func (d *datagram) ipv4Header() []byte {
	var options []byte
	if d.routerAlert {
		options = routerAlert4
	}
	n := ipv4Len + len(options)
	b := append(encode(struct {
		VersionAndLen, TOS uint8
		Len, ID, Fragment  uint16
		TTL, Protocol      uint8
		Checksum           uint16
		Src, Dst           [4]byte
	}{
		VersionAndLen: 4<<4 | uint8(n/4), Len: uint16(n + len(d.payload)), Fragment: ipv4DontFragment,
		TTL: d.hopLimit, Protocol: d.protocol, Src: d.src.As4(), Dst: d.dst.As4(),
	}), options...)
	be.PutUint16(b[ipv4Checksum:], checksum(0, b))
	return b
}

func (d *datagram) ipv6Header() []byte {
	next, options := d.protocol, []byte(nil)
	if d.routerAlert {
		next, options = protocolHopByHop, routerAlert6
	}
	return append(encode(struct {
		Version        uint32
		Len            uint16
		Next, HopLimit uint8
		Src, Dst       [16]byte
	}{6 << 28, uint16(len(options) + len(d.payload)), next, d.hopLimit, d.src.As16(), d.dst.As16()}), options...)
}

func (d *datagram) controlChecksum() uint16 {
	var pseudoHeader uint32
	if d.dst.Is6() {
		src, dst := d.src.As16(), d.dst.As16()
		pseudoHeader = sum16(src[:]) + sum16(dst[:]) + uint32(len(d.payload)) + uint32(d.protocol)
	}
	return checksum(pseudoHeader, d.payload)
}

// checksum is the Internet checksum of b, added to a partial sum.
func checksum(sum uint32, b []byte) uint16 {
	sum += sum16(b)
	sum = sum&0xffff + sum>>16
	return ^uint16(sum + sum>>16)
}

func sum16(b []byte) (sum uint32) {
	for ; len(b) >= 2; b = b[2:] {
		sum += uint32(be.Uint16(b))
	}
	if len(b) == 1 {
		sum += uint32(b[0]) << 8
	}
	return sum
}
