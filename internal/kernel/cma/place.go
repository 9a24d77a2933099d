package cma

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/roce"
)

// A place is one GID of one port. The zero place is nowhere on this fabric.
type place struct {
	port *port
	gid  roce.GID
}

// locate returns the place behind an address of this host. A loopback address
// that no device has stands for near, or else the first device, unless the link
// itself is on loopback and so leads to other hosts there.
func (m *Manager) locate(addr netip.Addr, near *port) place {
	gid := roce.GIDFromAddr(addr)
	if d := m.core.DeviceAt(gid); d != nil {
		return place{m.ports[d.Index], gid}
	}
	if !addr.IsLoopback() || !m.core.Isolated() && slices.ContainsFunc(m.ports[0].Addresses(), isLoopback) {
		return place{}
	}
	p := cmp.Or(near, m.ports[0])
	if home := p.source(gid); home.port != nil {
		return home
	}
	return p.pick(func(a ibcore.Address) bool { return !a.GID.Addr().IsLinkLocalUnicast() })
}

func isLoopback(a ibcore.Address) bool { return a.GID.Addr().IsLoopback() }

// source returns the port's best address from which to reach dst.
func (p *port) source(dst roce.GID) place {
	to := dst.Addr()
	family := func(a ibcore.Address) bool { return a.GID.Is4() == dst.Is4() }
	scope := func(a ibcore.Address) bool {
		return family(a) && a.GID.Addr().IsLinkLocalUnicast() == to.IsLinkLocalUnicast()
	}
	alike := func(a ibcore.Address) bool { return scope(a) && isLoopback(a) == to.IsLoopback() }
	if to.IsMulticast() {
		return p.pick(alike, scope, family)
	}
	return p.pick(alike, scope)
}

func (p *port) pick(tests ...func(ibcore.Address) bool) place {
	addresses := p.Addresses()
	if i := bestIndex(addresses, tests...); i >= 0 && p.Failure() == nil {
		return place{p, addresses[i].GID}
	}
	return place{}
}

// source returns the place from which an ID that has no address yet reaches dst.
func (id *ID) source(dst roce.GID) place {
	if id.port != nil {
		return id.port.source(dst)
	}
	for _, p := range id.manager.ports {
		if home := p.source(dst); home.port != nil {
			return home
		}
	}
	return place{}
}
