package roce

import (
	"fmt"
	"net/netip"
)

// GID names a port or a multicast group. On RoCEv2 it is an IPv6 address, or
// an IPv4 address mapped into one.
type GID [16]byte

// GIDFromAddr returns the GID of an IP address.
func GIDFromAddr(a netip.Addr) GID { return a.As16() }

// Addr returns the IP address that g stands for.
func (g GID) Addr() netip.Addr { return netip.AddrFrom16(g).Unmap() }

// Is4 reports whether packets for g travel over IPv4.
func (g GID) Is4() bool { return be.Uint64(g[:]) == 0 && be.Uint32(g[8:]) == 0xffff }

// IsMulticast reports whether g names a group.
func (g GID) IsMulticast() bool { return g[0] == 0xff || g.Is4() && g[12]>>4 == 0xe }

// String returns the IP address as text.
func (g GID) String() string { return g.Addr().String() }

// MarshalText implements encoding.TextMarshaler.
func (g GID) MarshalText() ([]byte, error) { return g.Addr().MarshalText() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *GID) UnmarshalText(text []byte) error {
	a, err := netip.ParseAddr(string(text))
	if err != nil {
		return err
	}
	*g = GIDFromAddr(a)
	return nil
}

// QPN is a 24-bit queue pair number.
type QPN uint32

// Queue pair numbers with a fixed meaning.
const (
	GSIQPN       QPN = 1      // management datagrams, such as the CM's
	MulticastQPN QPN = mask24 // every QP attached to the destination group
)

// GSIQKey is the Q_Key of every datagram for GSIQPN.
const GSIQKey uint32 = 0x80010000

// String returns the number in hexadecimal, as RDMA tools print it.
func (n QPN) String() string { return fmt.Sprintf("%#x", uint32(n)) }

// PKey is a partition key: 15 bits that name the partition, and a top bit
// that is set for a full member.
type PKey uint16

// DefaultPKey is full membership of the default partition.
const DefaultPKey PKey = 0xffff

const fullMember PKey = 0x8000

// Partition returns the key without its membership bit. Zero is not a valid
// partition.
func (k PKey) Partition() uint16 { return uint16(k &^ fullMember) }

// Matches reports whether holders of k and o may talk: they are in one valid
// partition, and at least one is a full member.
func (k PKey) Matches(o PKey) bool {
	return k.Partition() != 0 && k.Partition() == o.Partition() && (k|o)&fullMember != 0
}

// String returns the key as four hexadecimal digits.
func (k PKey) String() string { return fmt.Sprintf("0x%04x", uint16(k)) }
