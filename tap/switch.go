package tap

import (
	"context"
	"net/netip"
)

// Switch returns a link on which packets for local addresses come back, as on
// a Loopback, and the rest go to outside. Multicast goes both ways, once each.
// Closing the switch closes outside.
//
// Send and Resolve call local, so it must be safe for concurrent use.
func Switch(local func(netip.Addr) bool, outside Link) Link {
	return &switchLink{Link: outside, local: local}
}

type switchLink struct {
	Link
	inside loopback
	local  func(netip.Addr) bool
}

func (s *switchLink) Send(pkts [][]byte) int {
	sent := 0
	for sent < len(pkts) {
		// A run for one destination stays a batch.
		dst, end := destination(pkts[sent]), sent+1
		for !dst.IsMulticast() && end < len(pkts) && destination(pkts[end]) == dst {
			end++
		}
		sent += s.forward(dst, pkts[sent:end])
		if sent < end {
			break
		}
	}
	return sent
}

func (s *switchLink) forward(dst netip.Addr, run [][]byte) int {
	switch {
	case dst.IsMulticast():
		// Both sides take the packet or neither does: the caller offers it again.
		if s.inside.congested() || s.Link.Send(run) == 0 {
			return 0
		}
		return s.inside.Send(run)
	case !dst.IsValid() || s.local(dst):
		return s.inside.Send(run)
	}
	return s.Link.Send(run)
}

func (s *switchLink) Recv(pkts [][]byte) [][]byte { return s.Link.Recv(s.inside.Recv(pkts)) }

func (s *switchLink) Resolve(ctx context.Context, dst netip.Addr) error {
	if dst.IsMulticast() || s.local(dst) {
		return nil
	}
	return s.Link.Resolve(ctx, dst)
}

func (s *switchLink) Close() error {
	s.inside = loopback{closed: true}
	return s.Link.Close()
}
