// Package tap is the wire under rxed's devices: what the cable and the switch are to
// a real card. A [Link] carries whole RoCEv2 IP packets; start there.
//
// Although the package is named after one of them, it has three links. [Loopback] stays
// in memory, [ListenUDP] uses the host's UDP sockets, and [OpenTAP] is an Ethernet host
// of its own behind a Linux TAP interface. [Switch] and [Capture] wrap other links.
package tap

import (
	"context"
	"net/netip"
)

// A Link carries IP packets in batches. One goroutine at a time calls its
// methods, except that Resolve may be called at any time from any.
type Link interface {
	// Send transmits a prefix of pkts and returns its length, which is short
	// only while the link is congested. It neither blocks nor changes pkts. The
	// next Recv may hand their bytes back, so the caller leaves them alone until
	// it has dealt with that. A packet that cannot be delivered is lost.
	Send(pkts [][]byte) int

	// Recv appends a bounded batch of the packets that have arrived to pkts,
	// without blocking. They are read-only, and last until the next Recv.
	Recv(pkts [][]byte) [][]byte

	// Resolve waits until dst can be sent to. It fails with an error that
	// wraps a syscall.Errno: ETIMEDOUT if no neighbour answers for dst.
	Resolve(ctx context.Context, dst netip.Addr) error

	// Join starts the reception of a multicast group, which lasts until there
	// has been a Leave for each Join.
	Join(group netip.Addr) error
	Leave(group netip.Addr)

	// Info describes the link. It never changes.
	Info() Info

	// Close releases the link. After it, packets are lost and none arrive.
	Close() error
}

// Info is what a device must know of its link.
type Info struct {
	// MTU is the size of the largest IP packet.
	MTU int

	// Window is how many bytes of packets can be on their way to one peer
	// before its buffer overflows, or 0 if there is no such limit. A packet of
	// less than 1 KiB counts as 1 KiB.
	Window int

	// FD polls as readable when Recv has work to do, and is -1 for a link that
	// reaches no other host. Packets that arrive as a result of Send do not show on it:
	// call Recv after Send, before waiting.
	FD int
}
