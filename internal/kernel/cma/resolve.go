package cma

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

// What Linux puts in a path on a ConnectX-5.
const (
	defaultAckTimeout roce.Timeout = 18
	rate100Gbps       uint8        = 16
)

const resolveAddr = "rdma_resolve_addr"

// ResolveAddr finds the device and the address from which to reach dst, and
// raises AddrResolved or AddrError. An ID that is not bound is first bound to
// src, if that is valid. A timeout of 0 leaves the waiting to the link.
func (id *ID) ResolveAddr(src, dst netip.AddrPort, timeout time.Duration) error {
	return id.do(resolveAddr, func() error {
		wildcard, loopback := netip.IPv6Unspecified(), netip.IPv6Loopback()
		if dst.Addr().Is4() {
			wildcard, loopback = netip.IPv4Unspecified(), netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		if id.state != idle {
			src = id.local
		} else if !src.IsValid() {
			src = netip.AddrPortFrom(wildcard, 0)
		}
		switch {
		case id.state > bound:
			return id.outOfOrder("has resolved no address")
		case src.Addr().Is4() != dst.Addr().Is4():
			return errBadArgument.Because(
				"the source %v and the destination %v are of different IP versions", src.Addr(), dst.Addr())
		case id.state == idle:
			if err := id.bind(src); err != nil {
				return err
			}
		}
		if dst.Addr().IsUnspecified() {
			dst = netip.AddrPortFrom(loopback, dst.Port())
		}
		id.attachLate()
		id.state, id.peer = resolving, dst
		id.resolve(timeout)
		return nil
	})
}

func (id *ID) resolve(timeout time.Duration) {
	m, dst := id.manager, id.peer.Addr()
	there := m.locate(dst, id.port)
	if there.port == nil {
		there.gid = roce.GIDFromAddr(dst)
	}
	here, src := portGID{id.port, id.path.Src}, id.local.Addr()
	switch {
	case !src.IsUnspecified():
	case there.port != nil && (id.port == nil || id.port == there.port):
		here, src = there, dst
	default:
		here = id.source(there.gid)
		src = here.gid.Addr()
		if dst.Is4In6() {
			src = netip.AddrFrom16(here.gid)
		}
	}
	finish := func(why *diag.Failure) {
		if why != nil {
			id.state = bound
			m.report(id.call(resolveAddr), "RDMA_CM_EVENT_ADDR_ERROR", why)
			id.raise(failure(AddrError, why))
			return
		}
		id.attach(here)
		id.state, id.local, id.path.Dst = addrResolved, netip.AddrPortFrom(src, id.local.Port()), there.gid
		id.raise(Event{Type: AddrResolved})
	}

	outside := there.port == nil && !dst.IsMulticast()
	switch {
	case outside && m.core.Isolated() && !m.core.Owns(dst):
		finish(errNoLink.Because(
			"no device has the address %v, and this fabric has no link to others: %s", dst, m.describeAddresses()))
	case here.port == nil || here.gid.Is4() != there.gid.Is4() || here.port.Failure() != nil:
		finish(errNoSource.Because(
			"no working device has an address from which to reach %v: %s", dst, m.describeAddresses()))
	case outside:
		id.findNeighbour(here, there.gid, timeout, finish)
	default:
		finish(nil)
	}
}

// findNeighbour asks the link, which may take a while, and then calls finish
// unless the ID has gone.
func (id *ID) findNeighbour(here portGID, dst roce.GID, timeout time.Duration, finish func(*diag.Failure)) {
	address, why := here.port.address(cm.Path{Src: here.gid, Dst: dst})
	if why != nil {
		finish(why)
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	id.stopResolve = stop
	core := id.manager.core
	deadline := core.Timers.New(stop)
	if timeout > 0 {
		deadline.Reset(timeout)
	}
	go func() {
		defer stop()
		err := here.port.Resolve(ctx, &address)
		why, explained := errors.AsType[*diag.Failure](err)
		if err != nil && !explained {
			why = errUnresolved.Because("no neighbour answered for %v within %v", dst, timeout)
		}
		core.Lock()
		defer core.Unlock()
		deadline.Stop()
		if id.state == resolving {
			finish(why)
		}
	}()
}

// ResolveRoute completes the path, and raises RouteResolved.
func (id *ID) ResolveRoute() error {
	return id.do("rdma_resolve_route", func() error {
		if id.state != addrResolved {
			return id.outOfOrder("has just resolved an address")
		}
		if why := id.whyNoRoute(); why != nil {
			return why
		}
		path := cm.Path{
			MTU: id.port.MTU, TrafficClass: id.options.tos, AckTimeout: defaultAckTimeout,
			HopLimit: id.manager.core.HopLimit(id.path.Dst),
			// As on Linux, the ports spread connections over a network's paths.
			FlowLabel: (uint32(id.local.Port())*31 + uint32(id.peer.Port())) & roce.MaxFlowLabel,
		}
		if id.options.hasAckTimeout {
			path.AckTimeout = id.options.ackTimeout
		}
		id.route(path)
		return nil
	})
}

// SetPath stands in for ResolveRoute. The GIDs and the P_Key stay as resolved.
func (id *ID) SetPath(path cm.Path) error {
	return id.do(setOption, func() error {
		switch {
		case id.state != addrResolved:
			return id.outOfOrder("has just resolved an address")
		case id.whyNoRoute() != nil:
			return id.whyNoRoute()
		case !path.MTU.Valid() || path.MTU > id.port.MTU:
			return errBadArgument.Because(
				"the path's MTU is %v, and must be from 256 to the port's active_mtu of %v", path.MTU, id.port.MTU)
		}
		id.route(path)
		return nil
	})
}

func (id *ID) route(path cm.Path) {
	path.Src, path.Dst, path.PKey, path.Rate = id.path.Src, id.path.Dst, id.path.PKey, rate100Gbps
	id.state, id.path, id.hasRoute = routeResolved, path, true
	id.raise(Event{Type: RouteResolved})
}
