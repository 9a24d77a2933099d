package tap

import (
	"context"
	"math"
	"net/netip"
)

// A loopback is congested once it holds this many packets.
const loopbackPackets = 4096

// Loopback returns a link on which everything sent comes back, whatever its
// destination. It opens no socket and copies nothing.
func Loopback() Link { return new(loopback) }

type loopback struct {
	waiting [][]byte
	closed  bool
}

func (l *loopback) congested() bool { return len(l.waiting) == loopbackPackets }

func (l *loopback) Send(pkts [][]byte) int {
	if l.closed {
		return len(pkts)
	}
	n := min(len(pkts), loopbackPackets-len(l.waiting))
	l.waiting = append(l.waiting, pkts[:n]...)
	return n
}

func (l *loopback) Recv(pkts [][]byte) [][]byte {
	pkts, l.waiting = append(pkts, l.waiting...), l.waiting[:0]
	return pkts
}

func (*loopback) Resolve(context.Context, netip.Addr) error { return nil }
func (*loopback) Join(netip.Addr) error                     { return nil }
func (*loopback) Leave(netip.Addr)                          {}
func (*loopback) Info() Info                                { return Info{MTU: math.MaxUint16, FD: -1} }

func (l *loopback) Close() error {
	*l = loopback{closed: true}
	return nil
}
