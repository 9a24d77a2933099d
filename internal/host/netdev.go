package host

import (
	"cmp"
	"context"
	"net"
	"net/netip"

	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/netdev"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// useRoutes has connections take their hop limit from the machine's routes. Behind a TAP
// interface rxed is a host of its own, and a virtual clock's replays must be alike everywhere.
func (h *Host) useRoutes(config *Config) {
	if config.TAP != "" || config.Virtual {
		return
	}
	ipv4, ipv6 := netdev.DefaultHopLimits()
	h.HopLimit = func(dst roce.GID) uint8 {
		var route netdev.Route
		if h.stack != nil {
			route, _ = h.stack.Route(dst.Addr()) // one that has gone since has the default
		}
		if dst.Is4() {
			return cmp.Or(route.HopLimit, ipv4, ibcore.DefaultHopLimit)
		}
		return cmp.Or(route.HopLimit, ipv6, ibcore.DefaultHopLimit)
	}
}

// followCarrier takes each port that is on the link down and up with its interface.
func (h *Host) followCarrier(config *Config) error {
	if h.stack == nil {
		return nil
	}
	var ifindexes []int // of the first devices, which are those that have an address of the link
	for _, d := range h.Devices()[:min(config.Devices, len(config.UDP)+len(config.Addrs))] {
		ifi, err := net.InterfaceByName(d.Addresses()[0].Netdev)
		if err != nil {
			return err
		}
		ifindexes = append(ifindexes, ifi.Index)
	}
	isTAP := config.TAP != ""
	h.stack.WatchCarrier(ifindexes, func(changed int, carrier netdev.Carrier) {
		h.Lock()
		defer h.Unlock()
		for i, ifindex := range ifindexes {
			if ifindex == changed {
				// A TAP interface that has moved to another namespace still carries packets.
				h.Devices()[i].SetCarrier(carrier == netdev.Up || carrier == netdev.Gone && isTAP)
			}
		}
	})
	return nil
}

// neighbourLink is a UDP link that resolves an address as Linux does for RDMA: it waits for the neighbour.
type neighbourLink struct {
	tap.Link
	stack *netdev.Stack
}

func (l neighbourLink) Resolve(ctx context.Context, dst netip.Addr) error {
	// A link-local address has a route only together with an interface.
	if err := l.Link.Resolve(ctx, dst); err != nil || dst.IsMulticast() || dst.Is6() && dst.IsLinkLocalUnicast() {
		return err
	}
	return l.stack.AwaitNeighbour(ctx, dst)
}
