package ucma

import (
	"encoding/binary"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/ibcore"
)

func bindIP(r *request, cmd *abi.CMBindIPCmd) error { return r.bind(cmd.ID, cmd.Addr[:]) }
func bind(r *request, cmd *abi.CMBindCmd) error     { return r.bind(cmd.ID, cmd.Addr[:]) }

func (r *request) bind(handle uint32, sockaddr []byte) error {
	return r.withID(handle, func(id *cmID) error {
		addr, err := r.parseSockaddr(sockaddr)
		if err != nil {
			return err
		}
		ip := addr.Addr()
		if ip.Unmap().Is6() && ip.IsLinkLocalUnicast() && codec.Decode[abi.SockaddrIn6](sockaddr).ScopeID == 0 {
			if err := r.tolerate(errNoScope.Because(
				"%v is link-local, and names no interface", ip)); err != nil {
				return err
			}
		}
		return id.Bind(addr)
	})
}

func resolveIP(r *request, cmd *abi.CMResolveIPCmd) error {
	return r.resolve(cmd.ID, cmd.SrcAddr[:], cmd.DstAddr[:], cmd.TimeoutMS)
}

func resolveAddr(r *request, cmd *abi.CMResolveAddrCmd) error {
	return r.resolve(cmd.ID, cmd.SrcAddr[:], cmd.DstAddr[:], cmd.TimeoutMS)
}

func (r *request) resolve(handle uint32, from, to []byte, timeoutMS uint32) error {
	return r.withID(handle, func(id *cmID) (err error) {
		var src, dst netip.AddrPort
		if codec.Decode[uint16](from) != unix.AF_UNSPEC {
			if src, err = r.parseSockaddr(from); err != nil {
				return err
			}
		}
		if dst, err = r.parseSockaddr(to); err != nil {
			return err
		}
		if err = r.checkRoom(); err != nil {
			return err
		}
		return id.ResolveAddr(src, dst, time.Duration(timeoutMS)*time.Millisecond)
	})
}

func resolveRoute(r *request, cmd *abi.CMResolveRouteCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		if cmd.TimeoutMS == 0 {
			if err := r.tolerate(errNoTimeout.Because("timeout_ms is 0")); err != nil {
				return err
			}
		}
		return id.ResolveRoute()
	})
}

func (r *request) parseSockaddr(b []byte) (netip.AddrPort, error) {
	switch family := codec.Decode[uint16](b); family {
	case unix.AF_INET:
		sin := codec.Decode[abi.SockaddrIn](b)
		return netip.AddrPortFrom(netip.AddrFrom4(sin.Addr), binary.BigEndian.Uint16(sin.Port[:])), nil
	case unix.AF_INET6:
		sin := codec.Decode[abi.SockaddrIn6](b)
		return netip.AddrPortFrom(netip.AddrFrom16(sin.Addr), binary.BigEndian.Uint16(sin.Port[:])), nil
	default:
		return netip.AddrPort{}, r.refuse(errFamily.Because(
			"the address is of family %d, and only AF_INET and AF_INET6 are served", family))
	}
}

// sockaddr encodes one of an ID's addresses, or nothing if it is not valid.
func (id *cmID) sockaddr(addr netip.AddrPort) []byte {
	ip, port := addr.Addr(), bigEndian16(addr.Port())
	switch {
	case !addr.IsValid():
		return nil
	case ip.Is4():
		return codec.Encode(abi.SockaddrIn{Family: unix.AF_INET, Port: port, Addr: ip.As4()})
	}
	sin := abi.SockaddrIn6{Family: unix.AF_INET6, Port: port, Addr: ip.As16()}
	if d := id.Device(); d != nil && ip.IsLinkLocalUnicast() {
		sin.ScopeID = id.ifindex(d)
	}
	return codec.Encode(sin)
}

func (id *cmID) ifindex(d *ibcore.Device) uint32 {
	path, _ := id.Path()
	index, _ := d.GIDIndex(path.Src)
	entry, _ := d.GID(int(index))
	return uint32(entry.Ifindex)
}

func bigEndian16(v uint16) (b [2]byte) {
	binary.BigEndian.PutUint16(b[:], v)
	return b
}

func bigEndian64(v uint64) (b [8]byte) {
	binary.BigEndian.PutUint64(b[:], v)
	return b
}
