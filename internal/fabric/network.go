package fabric

import (
	"maps"

	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/roce"
)

// network is a fabric as its cards see it: a nic.Network and a transport.Network.
type network struct{ *Fabric }

// group is a multicast group that has members on the fabric.
type group struct {
	pkey  roce.PKey // that of the QP that joined first
	cards int
}

func (f network) IsOutside(gid roce.GID) bool { return !f.Isolated() && f.CardAt(gid) == nil }

func (f network) IsAnswering(path transport.Path, n roce.QPN) bool {
	card := f.CardAt(path.Route.Dst)
	if card == nil {
		return false
	}
	peer := card.QP(path.DestQP)
	return peer != nil && peer.IsAnswering(n)
}

func (f network) GIDChanged(c *nic.Card, gid roce.GID, has bool) {
	byGID := maps.Clone(*f.byGID.Load())
	if has {
		byGID[gid] = c
	} else {
		delete(byGID, gid)
	}
	f.byGID.Store(&byGID)
	if !c.Down {
		f.noteGID(c, gid, has)
	}
}

func (f network) LinkChanged(c *nic.Card) {
	for _, gid := range c.UniqueGIDs() {
		f.noteGID(c, gid, !c.Down)
	}
}

func (f network) Changed(c *nic.Card) { f.Changes.Publish(c) }

func (f network) Join(c *nic.Card, gid roce.GID, pkey roce.PKey) error {
	if f.groups[gid] == nil {
		if err := f.link.Join(gid.Addr()); err != nil {
			return err
		}
		f.groups[gid] = &group{pkey: pkey}
		f.notify(c, GroupCreated, gid, pkey)
	}
	f.groups[gid].cards++
	return nil
}

func (f network) Leave(c *nic.Card, gid roce.GID) {
	g := f.groups[gid]
	g.cards--
	if g.cards > 0 {
		return
	}
	delete(f.groups, gid)
	if !f.runner.closed {
		f.link.Leave(gid.Addr())
	}
	f.notify(c, GroupDeleted, gid, g.pkey)
}

func (f network) ExpectDoorbell() { f.runner.eagerUntil = f.Timers.Now() + eagerFor }
