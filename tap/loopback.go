package tap

import (
	"context"
	"math"
	"net/netip"
)

// A loopback is congested once it holds this much.
const (
	loopbackBytes   = 1 << 20
	loopbackPackets = 4096
)

// Loopback returns a link on which everything sent comes back, whatever its
// destination. It opens no socket.
func Loopback() Link { return new(loopback) }

type loopback struct {
	// Send fills one buffer while the caller still reads the other.
	filling, lent []byte
	ends          []int // of the packets in filling
	closed        bool
}

func (l *loopback) congested() bool {
	return len(l.filling) >= loopbackBytes || len(l.ends) >= loopbackPackets
}

func (l *loopback) Send(pkts [][]byte) int {
	if l.closed {
		return len(pkts)
	}
	for i, p := range pkts {
		if l.congested() {
			return i
		}
		l.filling = append(l.filling, p...)
		l.ends = append(l.ends, len(l.filling))
	}
	return len(pkts)
}

func (l *loopback) Recv(pkts [][]byte) [][]byte {
	start := 0
	for _, end := range l.ends {
		pkts = append(pkts, l.filling[start:end:end])
		start = end
	}
	l.filling, l.lent, l.ends = l.lent[:0], l.filling, l.ends[:0]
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
