package cma

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/roce"
)

// A portGID is one GID of one port. The zero value stands for none on this fabric.
type portGID struct {
	port *port
	gid  roce.GID
}

// locate returns the portGID behind an address of this host. A loopback address
// that no device has stands for near, or else the first device, unless the link
// itself is on loopback and so leads to other hosts there.
func (m *Manager) locate(addr netip.Addr, near *port) portGID {
	gid := roce.GIDFromAddr(addr)
	if d := m.core.DeviceAt(gid); d != nil {
		return portGID{m.ports[d.Index], gid}
	}
	if !addr.IsLoopback() || !m.core.Isolated() && slices.ContainsFunc(m.ports[0].Addresses(), isLoopback) {
		return portGID{}
	}
	p := cmp.Or(near, m.ports[0])
	if local := p.source(gid); local.port != nil {
		return local
	}
	return p.pick(func(a ibcore.Address) bool { return !a.GID.Addr().IsLinkLocalUnicast() })
}

func isLoopback(a ibcore.Address) bool { return a.GID.Addr().IsLoopback() }

// source returns the port's best address from which to reach dst.
func (p *port) source(dst roce.GID) portGID {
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

func (p *port) pick(tests ...func(ibcore.Address) bool) portGID {
	addresses := p.Addresses()
	if i := bestIndex(addresses, tests...); i >= 0 && p.Failure() == nil {
		return portGID{p, addresses[i].GID}
	}
	return portGID{}
}

// source returns the portGID from which an ID that has no address yet reaches dst.
func (id *ID) source(dst roce.GID) portGID {
	if id.port != nil {
		return id.port.source(dst)
	}
	for _, p := range id.manager.ports {
		if local := p.source(dst); local.port != nil {
			return local
		}
	}
	return portGID{}
}
