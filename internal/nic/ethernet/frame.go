package ethernet

import (
	"encoding/binary"
	"net/netip"
)

var be = binary.BigEndian

// A MAC is an Ethernet address.
type MAC [6]byte

func (m MAC) isGroup() bool { return m[0]&1 != 0 }

const (
	headerLen   = 14
	etherTypeAt = 12
	vlanLen     = 4
	minFrame    = 60 // without the frame check sequence, which nothing here carries

	typeIPv4 = 0x0800
	typeARP  = 0x0806
	typeVLAN = 0x8100
	typeIPv6 = 0x86dd

	protocolTCP    = 6
	protocolUDP    = 17
	protocolICMPv6 = 58
)

// The sizes of the headers without options, and the offsets of their fields.
const (
	ipv4Len                                                    = 20
	ipv4Class, ipv4Length, ipv4ID, ipv4Fragment                = 1, 2, 4, 6
	ipv4HopLimit, ipv4Protocol, ipv4Sum, ipv4Addresses         = 8, 9, 10, 12
	ipv6Len                                                    = 40
	ipv6Length, ipv6Protocol, ipv6HopLimit, ipv6Addresses      = 4, 6, 7, 8
	tcpLen, tcpSequence, tcpDataOffset, tcpFlags, tcpSum       = 20, 4, 12, 13, 16
	udpLen, udpSum                                             = 8, 6
	tcpFIN, tcpPSH, tcpCWR                                byte = 0x01, 0x08, 0x80
)

// A frame is bytes, and where the card's parser has found each layer in them.
type frame struct {
	bytes     []byte
	tagged    bool
	etherType uint16
	// ip is the packet from its header on, with any padding. It is nil if there is none.
	ip        []byte
	addresses []byte // its source and then its destination
	protocol  uint8
	fragment  bool
	payloadAt int // in ip
}

// parse takes at least a header's worth of bytes.
func parse(b []byte) frame {
	f := frame{bytes: b, etherType: be.Uint16(b[etherTypeAt:])}
	rest := b[headerLen:]
	if f.etherType == typeVLAN && len(rest) >= vlanLen {
		f.tagged, f.etherType, rest = true, be.Uint16(rest[2:]), rest[vlanLen:]
	}
	switch {
	case f.etherType == typeIPv4 && len(rest) >= ipv4Len:
		const moreOrOffset = 0x3fff
		if size := 4 * int(rest[0]&0xf); size >= ipv4Len && size <= len(rest) {
			f.ip, f.addresses, f.protocol, f.payloadAt = rest, rest[ipv4Addresses:ipv4Len], rest[ipv4Protocol], size
			f.fragment = be.Uint16(rest[ipv4Fragment:])&moreOrOffset != 0
		}
	case f.etherType == typeIPv6 && len(rest) >= ipv6Len:
		f.ip, f.addresses, f.protocol, f.payloadAt = rest, rest[ipv6Addresses:ipv6Len], rest[ipv6Protocol], ipv6Len
		f.skipExtensions()
	}
	return f
}

// skipExtensions passes the IPv6 headers that may come before TCP or UDP.
func (f *frame) skipExtensions() {
	const hopByHop, routing, fragment, destination, unit = 0, 43, 44, 60, 8
	for f.protocol == hopByHop || f.protocol == routing || f.protocol == destination {
		rest := f.ip[f.payloadAt:]
		if len(rest) < unit || len(rest) < unit*(int(rest[1])+1) {
			return
		}
		f.protocol, f.payloadAt = rest[0], f.payloadAt+unit*(int(rest[1])+1)
	}
	f.fragment = f.protocol == fragment
}

func (f *frame) to() MAC     { return MAC(f.bytes) }
func (f *frame) from() MAC   { return MAC(f.bytes[len(MAC{}):]) }
func (f *frame) tag() uint16 { return be.Uint16(f.bytes[headerLen:]) }
func (f *frame) is4() bool   { return f.etherType == typeIPv4 }

func (f *frame) source() netip.Addr {
	a, _ := netip.AddrFromSlice(f.addresses[:len(f.addresses)/2])
	return a
}

// packet returns the IP packet without padding.
func (f *frame) packet() []byte {
	size := int(be.Uint16(f.ip[ipv4Length:]))
	if !f.is4() {
		size = ipv6Len + int(be.Uint16(f.ip[ipv6Length:]))
	}
	return f.ip[:min(max(size, f.payloadAt), len(f.ip))]
}

// transport returns the whole TCP segment or UDP datagram, or nil if the frame has neither.
func (f *frame) transport() []byte {
	if f.ip == nil || f.fragment {
		return nil
	}
	rest := f.packet()[f.payloadAt:]
	if f.protocol == protocolTCP && len(rest) >= tcpLen || f.protocol == protocolUDP && len(rest) >= udpLen {
		return rest
	}
	return nil
}
