package ucma

import (
	"encoding/binary"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/ibcore"
)

// describe returns the arguments of a command, for a trace.
func describe(command any) string {
	return codec.Describe(command, func(name string, b []byte) string {
		const portAt, in4At, in6At = 2, 4, 8 // in struct sockaddr_in and sockaddr_in6
		if !strings.HasSuffix(name, "addr") {
			return ""
		}
		port := binary.BigEndian.Uint16(b[portAt:])
		switch binary.NativeEndian.Uint16(b) {
		case unix.AF_INET:
			return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[in4At:])), port).String()
		case unix.AF_INET6:
			return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[in6At:])), port).String()
		}
		return ""
	})
}

// awaitAcks says that librdmacm will now wait for the events of an ID that it has destroyed.
func (r *request) awaitAcks(id *cmID) {
	r.core.AwaitAcks(r.call(), ibcore.Acks{
		Object: "the ID", Struct: ibcore.LibraryCMID, Addr: id.uid, Handle: id.handle, Read: id.reported,
	})
}
