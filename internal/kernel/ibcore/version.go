package ibcore

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// RoCE v1 puts InfiniBand's headers straight into an Ethernet frame, and v2 puts them in UDP.
// A QP speaks the version of its source GID's entry, and two that differ never connect.
// rxed sends v2 for both, so it takes a look at both QPs to tell that they differ.

var errVersion = &diag.Reason{
	Name: "roce_version_mismatch",
	Fix:  "choose a GID index of the same type on both sides: ibv_devinfo -v lists them, and the odd ones are RoCE v2",
}

// ExplainVersions has the fabric's Diagnoser tell of connections between a RoCE v1 GID and a v2 one.
func (k *Core) ExplainVersions() { k.Diagnoser = versionDiagnoser{k.Diagnoser, k} }

// isOtherVersion reports whether a packet is on such a connection. A strict device drops those.
func (d *Device) isOtherVersion(p *roce.Packet) bool {
	return d.core.versionMismatch(d.Card, p.DestQP) != nil
}

// versionMismatch returns why a QP cannot talk to the peer that it has on this fabric, or nil.
func (k *Core) versionMismatch(card *nic.Card, n roce.QPN) *diag.Failure {
	own := connectedQP(card, n)
	if own == nil {
		return nil
	}
	peerCard := k.CardAt(own.Attr.Address.GID)
	peer := connectedQP(peerCard, own.Attr.DestQP)
	if peer == nil || peer.Attr.DestQP != n {
		return nil
	}
	ourIndex, theirIndex := own.Attr.Address.GIDIndex, peer.Attr.Address.GIDIndex
	ours, haveOurs := card.GIDEntry(int(ourIndex))
	theirs, haveTheirs := peerCard.GIDEntry(int(theirIndex))
	if !haveOurs || !haveTheirs || ours.V2 == theirs.V2 {
		return nil
	}
	return errVersion.Because("this QP has GID index %d, which is %s, and %v has index %d, which is %s",
		ourIndex, GIDEntry{V2: ours.V2}.Type(), peer.Snapshot(), theirIndex, GIDEntry{V2: theirs.V2}.Type())
}

// connectedQP returns a QP that has one peer, or nil.
func connectedQP(card *nic.Card, n roce.QPN) *nic.QP {
	if card == nil {
		return nil
	}
	q := card.QP(n)
	if q == nil || !hasOnePeer(q.Type) || q.Attr.State < qp.RTR || q.Attr.State == qp.Error {
		return nil
	}
	return q
}

func hasOnePeer(t qp.Type) bool { return t.Valid() && t != qp.UD && !t.IsDC() }

// versionDiagnoser adds the RoCE versions to what a Diagnoser knows.
type versionDiagnoser struct {
	transport.Diagnoser
	core *Core
}

func (d versionDiagnoser) mismatch(own *transport.Snapshot) *diag.Failure {
	return d.core.versionMismatch(d.core.CardAt(own.Path.Route.Src), own.Number)
}

func (d versionDiagnoser) Explain(own transport.Snapshot, plain *diag.Failure) *diag.Failure {
	if d.core.Strict && plain.Reason == transport.ErrSilent {
		if why := d.mismatch(&own); why != nil {
			return why
		}
	}
	return d.Diagnoser.Explain(own, plain)
}

func (d versionDiagnoser) CheckPair(own transport.Snapshot) {
	d.Diagnoser.CheckPair(own)
	why := d.mismatch(&own)
	if why == nil {
		return
	}
	what := "on a real card, as with --strict, no packet would pass between this QP and its peer"
	if d.core.Strict {
		what = "no packet will pass between this QP and its peer"
	}
	d.core.Report(Call{Verb: what, Device: own.Device, PID: own.PID, QPN: own.Number}, diag.Warning, "", why)
}
