package cma

import (
	"net/netip"
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/roce"
)

// On Linux, 127.0.0.1 is no address of a RoCE device. An ID that is bound to it has no device
// and listens like a wildcard, and no route leads to it. rxed lets it stand for the first
// device, so that examples work anywhere. This file has the two exceptions.

// isBareLoopback reports whether addr is a loopback address that must have no device, as when strict.
// Those in a GID table are the addresses of their devices, like any other.
func (m *Manager) isBareLoopback(addr netip.Addr) bool {
	return m.core.Strict && addr.IsLoopback() && m.core.DeviceAt(roce.GIDFromAddr(addr)) == nil &&
		m.locate(addr, nil).port != nil
}

// bindsWithoutDevice reports whether binding to addr leaves an ID with no device. Where there are
// other hosts it must: libfabric would otherwise take addr for an RDMA address, and offer it to them.
func (m *Manager) bindsWithoutDevice(addr netip.Addr) bool {
	reachesOthers := func(p *port) bool {
		return slices.ContainsFunc(p.Addresses(), func(a ibcore.Address) bool {
			return !isLoopback(a) && (a.GID.Is4() || !a.GID.Addr().IsLinkLocalUnicast())
		})
	}
	return m.isBareLoopback(addr) || addr.IsLoopback() && !m.core.Isolated() && slices.ContainsFunc(m.ports,
		reachesOthers)
}

// attachLate gives its device to an ID that was bound without it.
func (id *ID) attachLate() {
	if addr := id.local.Addr(); addr.IsLoopback() && id.path.Src == (roce.GID{}) {
		id.attach(id.manager.locate(addr, id.port))
	}
}

// listenAddr returns the address for which an ID that is bound to addr takes requests.
func (m *Manager) listenAddr(addr netip.Addr) netip.Addr {
	switch {
	case !m.isBareLoopback(addr):
		return addr
	case addr.Is4():
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// whyNoRoute returns why the ID's addresses can have no route, or nil.
func (id *ID) whyNoRoute() *diag.Failure {
	m := id.manager
	for _, addr := range []netip.Addr{id.peer.Addr(), id.local.Addr()} {
		if m.isBareLoopback(addr) {
			return errLoopback.Because(
				"%v is a loopback address, which no RoCE device has: %s", addr, m.describeAddresses())
		}
	}
	return nil
}
