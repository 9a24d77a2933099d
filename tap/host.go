package tap

import (
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"slices"
	"time"

	"github.com/rxed/rxed/roce"
)

const (
	ethernetLen      = 14
	minEthernetFrame = 60

	etherTypeIPv4 = 0x0800
	etherTypeARP  = 0x0806
	etherTypeIPv6 = 0x86dd
)

type mac [6]byte

var broadcast = mac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

func (m mac) isGroup() bool { return m[0]&1 != 0 }

// hostMAC returns a locally administered address. It is the same after a
// restart, so neighbours' caches stay right.
func hostMAC(a netip.Addr) mac {
	if a.Is4() {
		return mac(append([]byte{0x02, 0x04}, a.AsSlice()...))
	}
	return mac(be.AppendUint32([]byte{0x02, 0x06}, crc32.ChecksumIEEE(a.AsSlice())))
}

func groupMAC(group netip.Addr) mac {
	b := group.As16()
	if group.Is4() {
		return mac{0x01, 0x00, 0x5e, b[13] & 0x7f, b[14], b[15]}
	}
	return mac{0x33, 0x33, b[12], b[13], b[14], b[15]}
}

func etherType(a netip.Addr) uint16 {
	if a.Is4() {
		return etherTypeIPv4
	}
	return etherTypeIPv6
}

// A host is as much of an IP stack as a RoCE port needs on Ethernet. It owns
// no descriptor, lock or clock.
type host struct {
	mac        mac
	addrs      []netip.Prefix
	groups     groups
	neighbours map[netip.Addr]*neighbour
	held       int // bytes of the packets that wait for neighbours

	write func(frame []byte) (taken bool)
	frame []byte
}

func newHost(addrs []netip.Prefix, write func([]byte) bool) *host {
	return &host{
		mac: hostMAC(addrs[0].Addr()), addrs: slices.Clone(addrs), write: write,
		groups: groups{}, neighbours: map[netip.Addr]*neighbour{},
	}
}

func (h *host) owns(a netip.Addr) bool {
	return slices.ContainsFunc(h.addrs, func(p netip.Prefix) bool { return p.Addr() == a })
}

// sourceFor returns the address from which to speak to dst: one on its
// network, or else the first of its family, or else the zero Addr.
func (h *host) sourceFor(dst netip.Addr) (src netip.Addr) {
	for _, p := range slices.Backward(h.addrs) {
		if p.Contains(dst) {
			return p.Addr()
		}
		if p.Addr().Is4() == dst.Is4() {
			src = p.Addr()
		}
	}
	return src
}

func (h *host) transmit(to mac, etherType uint16, payload []byte) bool {
	f := append(append(h.frame[:0], to[:]...), h.mac[:]...)
	f = append(be.AppendUint16(f, etherType), payload...)
	f = append(f, make([]byte, max(minEthernetFrame-len(f), 0))...)
	h.frame = f
	return h.write(f)
}

// send reports false if the packet must be offered again.
func (h *host) send(now time.Time, pkt []byte) bool {
	switch dst := destination(pkt); {
	case !dst.IsValid():
		return true
	case dst.IsMulticast():
		return h.transmit(groupMAC(dst), etherType(dst), pkt)
	default:
		return h.sendUnicast(now, dst, pkt)
	}
}

// receive returns the RoCE packet in a frame, and deals with any other itself.
func (h *host) receive(now time.Time, frame []byte) []byte {
	if len(frame) < ethernetLen {
		return nil
	}
	to, from, kind, payload := mac(frame), mac(frame[6:]), be.Uint16(frame[12:]), frame[ethernetLen:]
	if to != h.mac && !to.isGroup() || from == h.mac || from.isGroup() {
		return nil
	}
	if kind == etherTypeARP {
		h.receiveARP(now, payload)
		return nil
	}
	d, ok := parseDatagram(payload)
	if !ok || kind != etherType(d.dst) || d.src.IsMulticast() {
		return nil
	}
	switch d.protocol {
	case protocolUDP:
		var r roce.Route
		if transport, err := r.Decode(payload); err == nil && (h.owns(d.dst) || h.groups[d.dst] > 0) {
			h.learnFromTraffic(now, d.src, from)
			n := r.Len() + len(transport)
			return payload[:n:n]
		}
	case protocolICMP:
		h.answerPing(from, &d, icmpEchoRequest, icmpEchoReply)
	case protocolIGMP:
		h.receiveIGMP(&d)
	case protocolICMPv6:
		h.receiveICMPv6(now, from, &d)
	}
	return nil
}

// Types of ICMP and ICMPv6 message.
const (
	icmpEchoReply   = 0
	icmpEchoRequest = 8

	icmpv6EchoRequest = 128
	icmpv6EchoReply   = 129
	mldQuery          = 130
	mldReport         = 131
	mldDone           = 132
	ndSolicitation    = 135
	ndAdvertisement   = 136
)

func (h *host) receiveICMPv6(now time.Time, from mac, d *datagram) {
	switch d.payload[0] {
	case ndSolicitation, ndAdvertisement:
		h.receiveND(now, from, d)
	case mldQuery:
		h.receiveMLD(d)
	default:
		h.answerPing(from, d, icmpv6EchoRequest, icmpv6EchoReply)
	}
}

func (h *host) answerPing(from mac, d *datagram, request, reply byte) {
	const hopLimit = 64
	if d.payload[0] == request && h.owns(d.dst) {
		d.payload[0] = reply
		h.sendControl(from, &datagram{
			src: d.dst, dst: d.src, protocol: d.protocol, hopLimit: hopLimit, payload: d.payload,
		})
	}
}

func (h *host) sendControl(to mac, d *datagram) { h.transmit(to, etherType(d.dst), d.encode()) }

// encode returns the bytes of a fixed-size message.
func encode(message any) []byte {
	b, _ := binary.Append(nil, be, message)
	return b
}

// decode reads a fixed-size message from the start of b, and returns the rest.
func decode(b []byte, message any) (rest []byte, ok bool) {
	n, err := binary.Decode(b, be, message)
	return b[n:], err == nil
}
