package diagnose

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errNoAddress = &diag.Reason{
	Name: "no_such_address",
	Fix:  "check the peer's GID; to reach another rxed or host, give both --udp or --tap",
}

// peer returns the QP that own sends to, or why there is none. Both are nil if its
// address is outside the fabric.
func (d *Diagnoser) peer(own *snapshot) (*snapshot, *diag.Failure) {
	gid, n := own.Path.Route.Dst, own.Path.DestQP
	switch card := d.fabric.CardAt(gid); {
	case card == nil && d.fabric.Isolated():
		return nil, errNoAddress.Because(
			"no device has the address %v, and this fabric has no link to others; it has %v", gid, d.addresses())
	case card == nil:
		return nil, nil
	case card.QP(n) == nil:
		return nil, d.whyNoQP(card, n)
	default:
		return new(card.QP(n).SnapshotFacing(own)), nil
	}
}

// connectedPeer returns own's peer if that is on the fabric and connected back to it.
func (d *Diagnoser) connectedPeer(own *snapshot) *snapshot {
	peer, _ := d.peer(own)
	if peer == nil || peer.Attr.State < qp.RTR {
		return nil
	}
	if peer.Path.DestQP != own.Number || peer.Path.Route.Dst != own.Path.Route.Src {
		return nil
	}
	return peer
}

func (d *Diagnoser) addresses() string {
	const most = 8
	var all []string
	for _, card := range d.fabric.Cards() {
		for _, gid := range card.UniqueGIDs() {
			all = append(all, gid.String())
		}
	}
	return diag.ListSome(all[:min(len(all), most)], len(all))
}

// whyNoQP points out a right QP number that was sent to the wrong card.
func (d *Diagnoser) whyNoQP(card *nic.Card, n roce.QPN) *diag.Failure {
	why := card.WhyNoQP(n)
	for _, other := range d.fabric.Cards() {
		if why.Reason == nic.ErrNoQP && other.QP(n) != nil {
			return why.Reason.Because("%v, though %s has", why, other.Name)
		}
	}
	return why
}
