package netdev

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// DefaultHopLimits returns the hop limits of the routes that have none of their own,
// or 0 for one that a sandbox hides.
func DefaultHopLimits() (ipv4, ipv6 uint8) {
	read := func(name string) uint8 {
		text, _ := os.ReadFile("/proc/sys/net/" + name)
		n, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 8)
		return uint8(n)
	}
	return read("ipv4/ip_default_ttl"), read("ipv6/conf/default/hop_limit")
}

// A Route is the way to one address.
type Route struct {
	// HopLimit is 0 if the route has the default.
	HopLimit uint8

	local   bool // the address is this host's
	ifindex int
	nextHop netip.Addr
}

func familyOf(addr netip.Addr) uint8 {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// Route looks up dst, as `ip route get` does.
func (s *Stack) Route(dst netip.Addr) (Route, error) {
	request := unix.RtMsg{Family: familyOf(dst), Dst_len: uint8(dst.BitLen())}
	reply, attrs, err := get(s, unix.RTM_GETROUTE, request, netlink.Attribute{Type: unix.RTA_DST, Data: dst.AsSlice()})
	if err != nil {
		return Route{}, fmt.Errorf("no route to %v: %w", dst, err)
	}
	r := Route{local: reply.Type == unix.RTN_LOCAL, nextHop: dst}
	for attrs.Next() {
		switch attrs.Type() {
		case unix.RTA_OIF:
			r.ifindex = int(attrs.Uint32())
		case unix.RTA_GATEWAY:
			r.nextHop, _ = netip.AddrFromSlice(attrs.Bytes())
		case unix.RTA_METRICS:
			attrs.Nested(func(metrics *netlink.AttributeDecoder) error {
				for metrics.Next() {
					if metrics.Type() == unix.RTAX_HOPLIMIT {
						r.HopLimit = uint8(metrics.Uint32())
					}
				}
				return nil
			})
		}
	}
	return r, attrs.Err()
}

// AwaitNeighbour waits until the first hop towards dst has answered ARP or neighbour
// discovery. If it does not, the error wraps ETIMEDOUT.
func (s *Stack) AwaitNeighbour(ctx context.Context, dst netip.Addr) error {
	const timeout, interval = 3 * time.Second, 5 * time.Millisecond
	r, err := s.Route(dst)
	if err != nil || r.local || s.isKnown(r) {
		return err
	}
	if link, err := s.link(r.ifindex); err != nil || link.Flags&(unix.IFF_NOARP|unix.IFF_POINTOPOINT) != 0 {
		return err
	}
	// Without privilege, only a packet makes Linux ask. This one is empty, and for the discard service.
	const discard = 9
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(dst, discard)))
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Write(nil); err != nil {
		return err
	}
	for range timeout / interval {
		if s.isKnown(r) {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(interval):
		}
	}
	return fmt.Errorf("%v does not answer: %w", r.nextHop, unix.ETIMEDOUT)
}

// isKnown reports whether the table of neighbours has the MAC address of a route's first hop.
func (s *Stack) isKnown(r Route) bool {
	const valid = unix.NUD_PERMANENT | unix.NUD_NOARP | unix.NUD_REACHABLE | unix.NUD_PROBE | unix.NUD_STALE |
		unix.NUD_DELAY
	request := unix.NdMsg{Family: familyOf(r.nextHop), Ifindex: int32(r.ifindex)}
	entry, _, err := get(s, unix.RTM_GETNEIGH, request,
		netlink.Attribute{Type: unix.NDA_DST, Data: r.nextHop.AsSlice()})
	return err == nil && entry.State&valid != 0
}
