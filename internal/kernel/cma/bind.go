package cma

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/sliceutil"
)

// The ports that an ID gets when it asks for none: Linux's default range.
const firstEphemeral, lastEphemeral = 32768, 60999

const firstUnprivileged = 1024

// Bind gives the ID an address, which may be a wildcard, and a port, which may
// be 0 for any.
func (id *ID) Bind(addr netip.AddrPort) error {
	return id.do("rdma_bind_addr", func() error { return id.bind(addr) })
}

// Confine keeps a new ID to one device, whatever its address.
func (id *ID) Confine(d *ibcore.Device) { id.port = id.manager.ports[d.Index] }

func (id *ID) bind(addr netip.AddrPort) error {
	if id.state != idle {
		return id.outOfOrder("is not bound")
	}
	m, ip, number := id.manager, addr.Addr(), addr.Port()
	local := portGID{port: id.port}
	if !ip.IsUnspecified() {
		local = m.locate(ip, id.port)
		if local.port == nil || id.port != nil && id.port != local.port {
			reason := errNotOurs
			if number == 0 {
				reason = errProbed
			}
			return reason.Because("%v is not an address of this device: %s", ip, m.describeAddresses())
		}
	}
	if local.port != nil && local.port.Failure() != nil {
		return errRemoved.Because("%v", local.port.Failure())
	}

	if m.bindsWithoutDevice(ip) {
		local = portGID{port: id.port}
	}
	if number != 0 && number < firstUnprivileged && !id.Caller.Capable(unix.CAP_NET_BIND_SERVICE) {
		why := errPrivilegedPort.Because("the port is %d, and one below 1024 takes CAP_NET_BIND_SERVICE", number)
		if err := m.core.Tolerate(m.core.Current(), why); err != nil {
			return err
		}
	}

	var err error
	if number == 0 {
		number, err = id.freePort()
	} else {
		err = id.checkPort(addr, id.options.reuseAddr)
	}
	if err != nil {
		return err
	}
	service := id.space.Service(number)
	m.holders[service] = append(m.holders[service], id)
	id.state, id.local, id.holdsPort = bound, netip.AddrPortFrom(ip, number), true
	id.attach(local)
	return nil
}

// attach puts the ID on a device, if local has one.
func (id *ID) attach(local portGID) {
	id.port = local.port
	if id.port != nil {
		id.path.Src, id.path.PKey = local.gid, id.port.PKey(0)
	}
}

func (id *ID) freePort() (uint16, error) {
	const count = lastEphemeral - firstEphemeral + 1
	start := id.manager.rand.IntN(count)
	for i := range count {
		number := uint16(firstEphemeral + (start+i)%count)
		if id.manager.holders[id.space.Service(number)] == nil {
			return number, nil
		}
	}
	return 0, errNoPorts.Because("all %v ports from %d to %d are taken", id.space, firstEphemeral, lastEphemeral)
}

// checkPort finds out whether id may have addr beside the others on that port.
func (id *ID) checkPort(addr netip.AddrPort, share bool) error {
	for _, other := range slices.Clone(id.manager.holders[id.space.Service(addr.Port())]) {
		if other == id || share && other.options.reuseAddr || !id.overlaps(addr.Addr(), other) {
			continue
		}
		if other.CloseIfAbandoned != nil {
			other.CloseIfAbandoned()
		}
		if other.holdsPort {
			reason := errPortTaken
			if m := id.manager; m.core.Strict &&
				(m.listenAddr(addr.Addr()).IsUnspecified() || m.listenAddr(other.local.Addr()).IsUnspecified()) {
				reason = errWildcardTaken
			}
			return reason.Because(
				"%v is taken: %s has an ID at %v, which %v", addr, diag.Whose(other.PID), other.local, other.state)
		}
	}
	return nil
}

// overlaps reports whether a request could be for both id, were it at addr, and other.
func (id *ID) overlaps(addr netip.Addr, other *ID) bool {
	if id.port != nil && other.port != nil && id.port != other.port {
		return false
	}
	addr, theirs := id.manager.listenAddr(addr), id.manager.listenAddr(other.local.Addr())
	return covers(addr, id.options.v6Only, theirs) || covers(theirs, other.options.v6Only, addr)
}

// covers reports whether an ID that is bound to addr gets the requests for dst.
func covers(addr netip.Addr, v6Only bool, dst netip.Addr) bool {
	dst = dst.Unmap()
	if !addr.IsUnspecified() {
		return addr.Unmap() == dst
	}
	return addr.Is4() == dst.Is4() || addr.Is6() && !v6Only
}

func (id *ID) releasePort() {
	if !id.holdsPort {
		return
	}
	id.holdsPort = false
	remove(id.manager.holders, id.space.Service(id.local.Port()), id)
}

// remove takes v off one of a map's lists, and an empty list off the map.
func remove[K, V comparable](lists map[K][]V, key K, v V) {
	lists[key] = sliceutil.Without(lists[key], v)
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}
