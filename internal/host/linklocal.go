package host

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"syscall"

	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// A linkLocalLink is a UDP link that also carries packets between the link-local GIDs of two
// rxed hosts. Those are GIDs 0 and 1, which most programs take by default.
//
// Neither machine has such an address, so its sockets cannot use it. But the GID follows from the
// device's own address, and can be turned back into it. So the packet travels between those two
// addresses instead, with a reserved bit set to say so, and the receiver gives it back its GIDs.
type linkLocalLink struct {
	tap.Link
	own []ownAddress // never changes

	sent, received []byte // the packets that were changed, until the next call
	batch          [][]byte
}

// ownAddress is one of the link's addresses, with the length of its subnet.
type ownAddress struct {
	netip.Prefix
	gid, linkLocal roce.GID
}

// The mark is the lowest of the seven reserved bits that follow AckReq in the base transport header.
const markOffset, markBit = 8, 0x01

func withLinkLocal(link tap.Link, prefixes []netip.Prefix) tap.Link {
	l := &linkLocalLink{Link: link}
	for _, p := range prefixes {
		gid := roce.GIDFromAddr(p.Addr())
		l.own = append(l.own, ownAddress{p, gid, linkLocal(macOf(gid))})
	}
	return l
}

// isOurKind reports whether gid is the link-local GID of some rxed.
func isOurKind(gid roce.GID) bool { return gid == linkLocal(macWith(sumIn(gid))) }

// sumIn returns the part of a link-local GID that tells devices apart.
func sumIn(gid roce.GID) uint32 {
	return binary.BigEndian.Uint32([]byte{gid[10], gid[13], gid[14], gid[15]})
}

// peer returns the address of the device that has a link-local GID. The GID holds 32 bits of it,
// and the rest are taken from a. Since that guess may be wrong, it is not ok for a distant address.
func (a *ownAddress) peer(gid roce.GID) (peer roce.GID, ok bool) {
	// A CRC-32 takes its last four bytes in by an exclusive or, and 32 shifts that can be undone.
	const known, top = 12, 1 << 31
	register := ^sumIn(gid)
	for range 32 {
		if register&top != 0 {
			register = (register^crc32.IEEE)<<1 | 1
		} else {
			register <<= 1
		}
	}
	peer = a.gid
	binary.LittleEndian.PutUint32(peer[known:], register^^crc32.ChecksumIEEE(peer[:known]))
	addr := peer.Addr()
	return peer, a.Contains(addr) || addr.Is6() || addr.IsPrivate() && a.Addr().IsPrivate()
}

func (l *linkLocalLink) Resolve(ctx context.Context, dst netip.Addr) error {
	gid := roce.GIDFromAddr(dst)
	if !isOurKind(gid) {
		return l.Link.Resolve(ctx, dst)
	}
	for i := range l.own {
		if peer, ok := l.own[i].peer(gid); ok {
			return l.Link.Resolve(ctx, peer.Addr())
		}
	}
	return fmt.Errorf("it is the link-local GID of an rxed that is not on the subnet of %v; use GID index 3: %w",
		l.own[0].Prefix, syscall.ENETUNREACH)
}

func isIPv6(packet []byte) bool { return len(packet) > 0 && packet[0]>>4 == 6 }

func (l *linkLocalLink) Send(packets [][]byte) int {
	if !slices.ContainsFunc(packets, isIPv6) {
		return l.Link.Send(packets)
	}
	l.sent, l.batch = l.sent[:0], l.batch[:0]
	for _, packet := range packets {
		var r roce.Route
		if payload, err := r.Decode(packet); err == nil && hasBTH(payload) && l.toOwnAddresses(&r) {
			l.sent, packet = readdress(l.sent, packet, payload, &r)
		}
		l.batch = append(l.batch, packet)
	}
	return l.Link.Send(l.batch)
}

// toOwnAddresses replaces two link-local GIDs, and reports whether r had those.
func (l *linkLocalLink) toOwnAddresses(r *roce.Route) bool {
	i := slices.IndexFunc(l.own, func(a ownAddress) bool { return a.linkLocal == r.Src })
	if i < 0 || !isOurKind(r.Dst) {
		return false
	}
	peer, ok := l.own[i].peer(r.Dst)
	if ok {
		r.Src, r.Dst = l.own[i].gid, peer
	}
	return ok
}

func (l *linkLocalLink) Recv(packets [][]byte) [][]byte {
	const ipv4Headers, ipv6Headers = 28, 48
	first := len(packets)
	packets, l.received = l.Link.Recv(packets), l.received[:0]
	for i := first; i < len(packets); i++ {
		packet, mark := packets[i], ipv4Headers+markOffset
		if isIPv6(packet) {
			mark = ipv6Headers + markOffset
		}
		if len(packet) <= mark || packet[mark]&markBit == 0 {
			continue
		}
		var r roce.Route
		if payload, err := r.Decode(packet); err == nil && hasBTH(payload) && !r.Dst.IsMulticast() {
			r.Src, r.Dst = linkLocal(macOf(r.Src)), linkLocal(macOf(r.Dst))
			l.received, packets[i] = readdress(l.received, packet, payload, &r)
		}
	}
	return packets
}

func hasBTH(payload []byte) bool {
	const bthLen = 12
	return len(payload) >= bthLen+roce.ICRCLen
}

// readdress appends to buffer a copy of a packet that has another route, and its mark flipped.
// A damaged packet's ICRC stays as wrong as it was.
func readdress(buffer, packet, payload []byte, r *roce.Route) (grown, changed []byte) {
	icrc := func(p []byte) []byte { return p[len(p)-roce.ICRCLen:] }
	damage := binary.LittleEndian.Uint32(icrc(packet)) ^ roce.ICRC(packet)
	grown = append(r.Append(buffer, len(payload)), payload...)
	changed = grown[len(buffer):]
	changed[r.Len()+markOffset] ^= markBit
	binary.LittleEndian.PutUint32(icrc(changed), roce.ICRC(changed)^damage)
	return grown, changed
}
