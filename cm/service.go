package cm

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// PortSpace is one of rdma_cm's sets of port numbers. They are apart from each
// other, and from the host's TCP and UDP ports.
type PortSpace uint16

// The port spaces, numbered as enum rdma_port_space.
const (
	SpaceIPoIB PortSpace = 0x0002
	SpaceTCP   PortSpace = 0x0106 // connections
	SpaceUDP   PortSpace = 0x0111 // datagrams
	SpaceIB    PortSpace = 0x013f
)

var spaceNames = map[PortSpace]string{SpaceIPoIB: "ipoib", SpaceTCP: "tcp", SpaceUDP: "udp", SpaceIB: "ib"}

// Valid reports whether s is one of the four port spaces.
func (s PortSpace) Valid() bool { return spaceNames[s] != "" }

// String returns a name such as "tcp".
func (s PortSpace) String() string {
	if !s.Valid() {
		return fmt.Sprintf("PortSpace(%#x)", uint16(s))
	}
	return spaceNames[s]
}

// Service returns the ID of the service at a port.
func (s PortSpace) Service(port uint16) ServiceID { return ServiceID(s)<<16 | ServiceID(port) }

// ServiceID says what a request wants to reach.
type ServiceID uint64

// Port returns the port of an IP service, and reports whether id is one.
func (id ServiceID) Port() (space PortSpace, port uint16, ok bool) {
	space, port = PortSpace(id>>16), uint16(id)
	return space, port, space.Valid() && space.Service(port) == id
}

// String returns an IP service as "tcp/7471", and any other in hexadecimal.
func (id ServiceID) String() string {
	if space, port, ok := id.Port(); ok {
		return fmt.Sprintf("%v/%d", space, port)
	}
	return fmt.Sprintf("%#016x", uint64(id))
}

// IPHeaderLen is the size of an IPHeader.
const IPHeaderLen = 36

// IPHeader begins the private data of a request for an IP service. The
// destination port is in the ServiceID.
type IPHeader struct {
	Src netip.AddrPort
	Dst netip.Addr
}

// ipHeader is an IPHeader on the wire. An IPv4 address is the last four bytes
// of its field.
type ipHeader struct {
	Version, IPVersion uint8
	SrcPort            uint16
	Src, Dst           [16]byte
}

const (
	ipVersion4 = 4 << 4
	ipVersion6 = 6 << 4
)

// Decode reads the start of a request's private data, and returns the rest,
// which is the application's. It fails with ErrMalformed.
func (h *IPHeader) Decode(privateData []byte) (rest []byte, err error) {
	var wire ipHeader
	n, err := binary.Decode(privateData, binary.BigEndian, &wire)
	if err != nil || wire.Version != 0 {
		return nil, ErrMalformed
	}
	var src netip.Addr
	switch wire.IPVersion & 0xf0 {
	case ipVersion4:
		src, h.Dst = netip.AddrFrom4([4]byte(wire.Src[12:])), netip.AddrFrom4([4]byte(wire.Dst[12:]))
	case ipVersion6:
		src, h.Dst = netip.AddrFrom16(wire.Src), netip.AddrFrom16(wire.Dst)
	default:
		return nil, ErrMalformed
	}
	h.Src = netip.AddrPortFrom(src, wire.SrcPort)
	return privateData[n:], nil
}

// Append appends h, in the family of Dst.
func (h *IPHeader) Append(b []byte) []byte {
	wire := ipHeader{IPVersion: ipVersion6, SrcPort: h.Src.Port(), Src: h.Src.Addr().As16(), Dst: h.Dst.As16()}
	if h.Dst.Is4() {
		wire.IPVersion = ipVersion4
		clear(wire.Src[:12])
		clear(wire.Dst[:12])
	}
	b, _ = binary.Append(b, binary.BigEndian, &wire) // fails only for a type of no fixed size
	return b
}
