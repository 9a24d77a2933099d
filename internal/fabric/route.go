package fabric

import (
	"context"
	"net/netip"

	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/roce"
)

// CardAt returns the card that has gid, or nil. It needs no lock.
func (f *Fabric) CardAt(gid roce.GID) *nic.Card { return (*f.byGID.Load())[gid] }

// Owns reports whether one of the cards has addr. It needs no lock.
func (f *Fabric) Owns(addr netip.Addr) bool { return f.CardAt(roce.GIDFromAddr(addr)) != nil }

// Isolated reports whether the cards are all that can be reached. It needs no lock.
func (f *Fabric) Isolated() bool { return f.runner.linkFD < 0 }

// FindNeighbour waits until the link knows the way to gid. The caller must not hold the lock.
func (f *Fabric) FindNeighbour(ctx context.Context, gid roce.GID) error {
	return f.link.Resolve(ctx, gid.Addr())
}

// receive takes one batch from the link. Its bytes last only until the next, so
// it ends with a commit.
func (f *Fabric) receive() bool {
	f.arrived = f.link.Recv(f.arrived[:0])
	var dst roce.GID
	var card *nic.Card // at dst: packets come in runs
	p := &f.packet
	for _, raw := range f.arrived {
		p.Dst = roce.GID{}
		malformed := p.Decode(raw)
		if p.Dst != dst {
			dst, card = p.Dst, f.CardAt(p.Dst)
		}
		switch {
		case card != nil:
			card.Receive(p, raw, malformed, f.excusesICRC(raw))
		case dst.IsMulticast():
			f.receiveMulticast(p, raw, malformed)
		case malformed != nil && len(f.cards) > 0:
			f.cards[0].Receive(p, raw, malformed, false) // nothing says whose it was
		}
	}
	f.sentBlank = false // a link that reaches no other host gives all back at once
	f.Commit()
	return len(f.arrived) > 0
}

// receiveMulticast has each card with members receive the packet once.
func (f *Fabric) receiveMulticast(p *roce.Packet, raw []byte, malformed error) {
	for _, c := range f.cards {
		if c.InGroup(p.Dst) && (f.Partitioned == nil || !f.Partitioned(p.Src, c)) {
			c.Receive(p, raw, malformed, f.excusesICRC(raw))
		}
	}
}
