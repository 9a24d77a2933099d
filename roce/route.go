package roce

const (
	ipv4Len = 20
	ipv6Len = 40
	udpLen  = 8

	protocolUDP = 17

	// Offsets in the IPv4 header.
	ipv4TOS      = 1
	ipv4TotalLen = 2
	ipv4ID       = 4
	ipv4Fragment = 6
	ipv4TTL      = 8
	ipv4Protocol = 9
	ipv4Checksum = 10
	ipv4Src      = 12
	ipv4Dst      = 16

	ipv4NoOptions    = 0x45
	ipv4DontFragment = 0x4000
	ipv4IsFragment   = 0x3fff

	// Offsets in the IPv6 header.
	ipv6PayloadLen = 4
	ipv6NextHeader = 6
	ipv6HopLimit   = 7
	ipv6Src        = 8
	ipv6Dst        = 24

	// Offsets in the UDP header.
	udpDstPort  = 2
	udpLength   = 4
	udpChecksum = 6
)

// MaxFlowLabel is the largest flow label.
const MaxFlowLabel = 1<<20 - 1

// Route is the IP and UDP headers of a packet. The packet is IPv4 if Dst is.
type Route struct {
	Src, Dst     GID
	TrafficClass uint8 // the TOS byte of IPv4
	HopLimit     uint8 // the TTL of IPv4
	FlowLabel    uint32
	ID           uint16 // IPv4 only
	MayFragment  bool   // IPv4 only: the DF bit is clear
	SrcPort      uint16
	Checksum     uint16 // of UDP; RoCEv2 senders leave it 0
}

// SourcePort returns the UDP source port that Linux derives from a flow label.
func SourcePort(flowLabel uint32) uint16 {
	const base, lowBits = 0xc000, 14
	flowLabel &= MaxFlowLabel
	return base | uint16(flowLabel&(1<<lowBits-1)^flowLabel>>lowBits)
}

// Decode reads the IP and UDP headers of b and returns the UDP payload. Bytes
// past the IP length, such as Ethernet padding, are ignored. If b stops short
// of that length, Decode returns what there is and ErrTruncated.
func (r *Route) Decode(b []byte) (transport []byte, err error) {
	var headerLen, totalLen int
	switch {
	case len(b) >= ipv4Len+udpLen && b[0] == ipv4NoOptions:
		fragment := be.Uint16(b[ipv4Fragment:])
		if b[ipv4Protocol] != protocolUDP || fragment&ipv4IsFragment != 0 {
			return nil, ErrNotRoCE
		}
		r.Src.setMapped(b[ipv4Src:])
		r.Dst.setMapped(b[ipv4Dst:])
		r.TrafficClass, r.HopLimit, r.FlowLabel = b[ipv4TOS], b[ipv4TTL], 0
		r.ID, r.MayFragment = be.Uint16(b[ipv4ID:]), fragment&ipv4DontFragment == 0
		headerLen, totalLen = ipv4Len, int(be.Uint16(b[ipv4TotalLen:]))
	case len(b) >= ipv6Len+udpLen && b[0]>>4 == 6:
		word := be.Uint32(b)
		*r = Route{
			Src: GID(b[ipv6Src:]), Dst: GID(b[ipv6Dst:]),
			TrafficClass: uint8(word >> 20), HopLimit: b[ipv6HopLimit], FlowLabel: word & MaxFlowLabel,
		}
		// A mapped address on the wire would pass for an IPv4 peer.
		if b[ipv6NextHeader] != protocolUDP || r.Src.Is4() || r.Dst.Is4() {
			return nil, ErrNotRoCE
		}
		headerLen, totalLen = ipv6Len, ipv6Len+int(be.Uint16(b[ipv6PayloadLen:]))
	default:
		return nil, ErrNotRoCE
	}

	udp := b[headerLen:]
	r.SrcPort, r.Checksum = be.Uint16(udp), be.Uint16(udp[udpChecksum:])
	switch {
	case be.Uint16(udp[udpDstPort:]) != Port:
		return nil, ErrNotRoCE
	case totalLen < headerLen+udpLen || int(be.Uint16(udp[udpLength:])) != totalLen-headerLen:
		return nil, ErrLength
	case len(b) < totalLen:
		return udp[udpLen:], ErrTruncated
	}
	return b[headerLen+udpLen : totalLen], nil
}

// Len returns the size of the IP and UDP headers.
func (r *Route) Len() int {
	if r.Dst.Is4() {
		return ipv4Len + udpLen
	}
	return ipv6Len + udpLen
}

// Append appends the IP and UDP headers for a UDP payload of n bytes.
func (r *Route) Append(b []byte, n int) []byte {
	n += udpLen
	if r.Dst.Is4() {
		b = r.appendIPv4(b, n)
	} else {
		b = r.appendIPv6(b, n)
	}
	return be.AppendUint64(b, uint64(r.SrcPort)<<48|Port<<32|uint64(uint16(n))<<16|uint64(r.Checksum))
}

func (r *Route) appendIPv4(b []byte, n int) []byte {
	// Whole words keep the checksum in registers.
	first := ipv4NoOptions<<24 | uint32(r.TrafficClass)<<16 | uint32(uint16(ipv4Len+n))
	second := uint32(r.ID) << 16
	if !r.MayFragment {
		second |= ipv4DontFragment
	}
	third := uint32(r.HopLimit)<<24 | protocolUDP<<16
	src, dst := be.Uint32(r.Src[12:]), be.Uint32(r.Dst[12:])

	sum := uint64(first) + uint64(second) + uint64(third) + uint64(src) + uint64(dst)
	third |= uint32(0xfffe - (sum-1)%0xffff) // the ones' complement of the ones' complement sum
	b = be.AppendUint64(b, uint64(first)<<32|uint64(second))
	b = be.AppendUint64(b, uint64(third)<<32|uint64(src))
	return be.AppendUint32(b, dst)
}

func (r *Route) appendIPv6(b []byte, n int) []byte {
	b = be.AppendUint32(b, 6<<28|uint32(r.TrafficClass)<<20|r.FlowLabel&MaxFlowLabel)
	b = append(be.AppendUint16(b, uint16(n)), protocolUDP, r.HopLimit)
	return append(append(b, r.Src[:]...), r.Dst[:]...)
}

func (g *GID) setMapped(ip []byte) {
	be.PutUint64(g[:], 0)
	be.PutUint64(g[8:], 0xffff<<32|uint64(be.Uint32(ip)))
}
