package tap

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"syscall"
)

var be, le = binary.BigEndian, binary.LittleEndian

// Sizes of headers, and offsets in them.
const (
	ipv4Len = 20
	ipv6Len = 40
	udpLen  = 8

	ipv4TotalLen = 2
	ipv4ID       = 4
	ipv4Flags    = 6 // and the fragment's offset
	ipv4TTL      = 8
	ipv4Protocol = 9
	ipv4Checksum = 10
	ipv4Src      = 12
	ipv4Dst      = 16

	ipv6PayloadLen = 4
	ipv6NextHeader = 6
	ipv6HopLimit   = 7
	ipv6Src        = 8
	ipv6Dst        = 24
)

// Bits of the word at ipv4Flags.
const (
	ipv4DontFragment = 0x4000
	ipv4IsFragment   = 0x3fff // more fragments follow, or the offset is not 0
)

// errOtherVersion is for a destination that none of a link's addresses can reach.
func errOtherVersion(dst netip.Addr, own fmt.Stringer) error {
	return fmt.Errorf("%v and the link's %v are of different IP versions: %w", dst, own, syscall.ENETUNREACH)
}

// destination returns the zero Addr for what is not an IP packet.
func destination(pkt []byte) netip.Addr {
	switch {
	case len(pkt) >= ipv4Len && pkt[0]>>4 == 4:
		return netip.AddrFrom4([4]byte(pkt[ipv4Dst:]))
	case len(pkt) >= ipv6Len && pkt[0]>>4 == 6:
		return netip.AddrFrom16([16]byte(pkt[ipv6Dst:]))
	}
	return netip.Addr{}
}

// checkUnicast refuses an address that cannot be a port's own.
func checkUnicast(a netip.Addr) error {
	if !a.IsGlobalUnicast() && !a.IsLoopback() && !a.IsLinkLocalUnicast() {
		return fmt.Errorf("%v is not the address of one host: %w", a, syscall.EINVAL)
	}
	return nil
}

// maxGroups is how many multicast groups a UDP or TAP link can join.
const maxGroups = 1024

// groups counts the Joins of each multicast group.
type groups map[netip.Addr]int

// join counts a Join, and calls start if it is the group's first.
func (g groups) join(group netip.Addr, start func() error) error {
	if g[group] == 0 {
		switch {
		case !group.IsMulticast():
			return fmt.Errorf("join %v: not a multicast address: %w", group, syscall.EINVAL)
		case len(g) == maxGroups:
			return fmt.Errorf("join %v: the link is in %d groups: %w", group, maxGroups, syscall.ENOMEM)
		}
		if err := start(); err != nil {
			return fmt.Errorf("join %v: %w", group, err)
		}
	}
	g[group]++
	return nil
}

// leave counts a Leave, and reports whether it was the group's last.
func (g groups) leave(group netip.Addr) bool {
	n := g[group]
	if n > 1 {
		g[group]--
	} else {
		delete(g, group)
	}
	return n == 1
}
