package tap

import (
	"bytes"
	"net/netip"
	"time"
)

const (
	solicitInterval = 200 * time.Millisecond
	reachableTime   = 30 * time.Second // after which an address is asked for again

	maxNeighbours = 4096    // past it, the one longest silent is forgotten
	maxHeld       = 1 << 20 // bytes of packets, for all unresolved neighbours
)

// A neighbour is an entry of what Linux calls the neighbour table: an IP address on
// the segment, and the MAC address that ARP or neighbour discovery found for it.
type neighbour struct {
	mac      mac
	heard    time.Time // zero until mac is known
	asked    time.Time
	answered chan struct{} // closed at the next answer, if somebody waits for it
	held     [][]byte      // packets that wait for mac
}

func (n *neighbour) fresh(now time.Time) bool { return now.Sub(n.heard) < reachableTime }

func (n *neighbour) lastUsed() time.Time {
	if n.asked.After(n.heard) {
		return n.asked
	}
	return n.heard
}

func (h *host) neighbour(a netip.Addr) *neighbour {
	n := h.neighbours[a]
	if n == nil {
		if len(h.neighbours) == maxNeighbours {
			h.forgetOldest()
		}
		n = new(neighbour)
		h.neighbours[a] = n
	}
	return n
}

func (h *host) forgetOldest() {
	var oldest netip.Addr
	var when time.Time
	for a, n := range h.neighbours {
		if !oldest.IsValid() || n.lastUsed().Before(when) {
			oldest, when = a, n.lastUsed()
		}
	}
	h.release(h.neighbours[oldest])
	delete(h.neighbours, oldest)
}

// release takes away the packets that wait for n.
func (h *host) release(n *neighbour) [][]byte {
	pkts := n.held
	for _, p := range pkts {
		h.held -= len(p)
	}
	n.held = nil
	return pkts
}

// resolve asks for dst unless it is known, and then returns a channel that an
// answer closes.
func (h *host) resolve(now time.Time, dst netip.Addr) (<-chan struct{}, error) {
	if !h.sourceFor(dst).IsValid() {
		return nil, errOtherVersion(dst, h.addrs[0].Addr())
	}
	if dst.IsMulticast() {
		return nil, nil
	}
	n := h.neighbour(dst)
	if n.fresh(now) {
		return nil, nil
	}
	if n.answered == nil {
		n.answered = make(chan struct{})
	}
	h.solicit(now, dst, n)
	return n.answered, nil
}

func (h *host) sendUnicast(now time.Time, dst netip.Addr, pkt []byte) bool {
	n := h.neighbour(dst)
	if !n.fresh(now) && now.Sub(n.asked) >= solicitInterval {
		h.solicit(now, dst, n)
	}
	if !n.heard.IsZero() {
		return h.transmit(n.mac, etherType(dst), pkt)
	}
	// One silent address may not use up the room of the others.
	const maxHeldPackets = 32
	if len(n.held) < maxHeldPackets && h.held+len(pkt) <= maxHeld {
		n.held = append(n.held, bytes.Clone(pkt))
		h.held += len(pkt)
	}
	return true
}

func (h *host) solicit(now time.Time, dst netip.Addr, n *neighbour) {
	if now.Sub(n.asked) > resolveTimeout {
		h.release(n) // too old to be of use
	}
	n.asked = now
	switch src := h.sourceFor(dst); {
	case src.Is4():
		h.sendARP(broadcast, arpRequest, src, dst)
	case src.Is6():
		group := solicitedNode(dst)
		h.sendND(groupMAC(group), src, group, ndMessage{Type: ndSolicitation, Target: dst.As16()})
	}
}

// learn records what ARP or neighbour discovery says.
func (h *host) learn(now time.Time, a netip.Addr, m mac) {
	if m.isGroup() || a.IsUnspecified() || h.owns(a) {
		return
	}
	n := h.neighbour(a)
	n.mac, n.heard = m, now
	if n.answered != nil {
		close(n.answered)
		n.answered = nil
	}
	for _, p := range h.release(n) {
		h.transmit(m, etherType(a), p)
	}
}

// learnFromTraffic notes where a RoCE packet came from. That finds the way back even
// through a router, but does not overrule a fresh answer.
func (h *host) learnFromTraffic(now time.Time, a netip.Addr, m mac) {
	if n := h.neighbours[a]; n == nil || n.mac == m || !n.fresh(now) {
		h.learn(now, a, m)
	}
}

// announce corrects the caches of neighbours that knew the addresses elsewhere.
func (h *host) announce() {
	for _, p := range h.addrs {
		if a := p.Addr(); a.Is4() {
			h.sendARP(broadcast, arpRequest, a, a)
		} else {
			_ = h.join(solicitedNode(a))
			h.advertise(groupMAC(allNodes), allNodes, a, ndOverride)
		}
	}
}
