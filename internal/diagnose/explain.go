// Package diagnose does what a card cannot. A card knows only its own end of a
// connection: "no answer in 8 tries". When the other end is on the same fabric, a
// Diagnoser looks at that too, and says why there was none.
//
// It sees only snapshots, so nothing here changes what happens. Start with Explain.
package diagnose

import (
	"fmt"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
)

var (
	errPeerFailed   = &diag.Reason{Name: "peer_in_error"}
	errLost         = &diag.Reason{Name: "packets_lost"}
	errPeerNotReady = &diag.Reason{Name: "peer_not_ready", Fix: "move both QPs to RTR before either sends"}
	errPeerType     = &diag.Reason{Name: "peer_type_mismatch", Fix: "create both QPs with the same qp_type"}
	errPeerTaken    = &diag.Reason{
		Name: "peer_connected_elsewhere",
		Fix:  "each QP needs the other's qp_num, and as dgid the GID at the other's sgid_index",
	}
)

type snapshot = transport.Snapshot

// Diagnoser is the transport.Diagnoser of a fabric.
type Diagnoser struct{ fabric *fabric.Fabric }

// New returns the Diagnoser for the QPs of f.
func New(f *fabric.Fabric) *Diagnoser { return &Diagnoser{f} }

// Explain implements transport.Diagnoser.
func (d *Diagnoser) Explain(own snapshot, plain *diag.Failure) *diag.Failure {
	if plain.Reason == transport.ErrSilent || plain.Reason == transport.ErrFellSilent {
		return d.whySilent(&own, plain)
	}
	peer := d.connectedPeer(&own)
	switch {
	case plain.Reason == transport.ErrPortDown && peer != nil:
		return withFate(plain, &own, peer)
	case plain.Reason == transport.ErrNak && own.Path.Outside:
		return unknowable(plain)
	case peer == nil:
		return plain
	}
	switch plain.Reason {
	case transport.ErrNak:
		if peer.Refused != nil {
			return peer.Refused
		}
	case transport.ErrNotReady, transport.ErrNeverReady:
		return own.EmptyQueue(receiveQueueOf(peer, &own))
	case transport.ErrPathMTU:
		return plain.Reason.Because("%v, and %v has %v", plain, peer, peer.Attr.PathMTU)
	case transport.ErrDepth:
		return plain.Reason.Because(
			"%v, and the requester, %v, has max_rd_atomic %d", plain, peer, peer.Attr.InitiatorDepth)
	}
	return plain
}

func unknowable(plain *diag.Failure) *diag.Failure {
	return plain.Reason.Because("%v; it is not on this fabric, so why is not known here", plain)
}

func receiveQueueOf(peer, own *snapshot) string {
	switch {
	case peer.Type == qp.XRCRecv:
		return fmt.Sprintf("SRQ %#x, behind %v,", own.RemoteSRQ, peer)
	case peer.SRQ != 0:
		return fmt.Sprintf("SRQ %#x, which serves %v,", peer.SRQ, peer)
	}
	return fmt.Sprintf("the receive queue of %v", peer)
}

// whySilent explains why the retries ran out. It follows a request on its way, and
// names the first thing that would stop it.
func (d *Diagnoser) whySilent(own *snapshot, plain *diag.Failure) *diag.Failure {
	peer, absent := d.peer(own)
	switch {
	case absent != nil:
		return absent
	case peer == nil:
		return unknowable(plain)
	}
	if why := d.whyNotReceiving(peer); why != nil {
		if why.Reason == transport.ErrPortDown && d.connectedPeer(own) != nil {
			return withFate(why, own, peer)
		}
		return why
	}
	if why := whyNotPaired(own, peer); why != nil {
		return why
	}
	return withFate(errLost.Because(
		"the responder, %v, is ready and expects PSN %d, but PSN %d or its answer was lost in all %d tries",
		peer, peer.ExpectedPSN, own.UnackedPSN, own.Attr.RetryCount+1), own, peer)
}

// withFate adds what the program cannot know: whether the request that failed took effect.
func withFate(why *diag.Failure, own, peer *snapshot) *diag.Failure {
	fate := "executed in part"
	switch {
	case peer.ExpectedPSN.Sub(own.OldestEndPSN) >= 0:
		fate = "executed"
	case peer.ExpectedPSN.Sub(own.OldestPSN) <= 0:
		fate = "not executed"
	}
	return why.Reason.Because("%v; the request was %s", why, fate)
}

func (d *Diagnoser) whyNotReceiving(peer *snapshot) *diag.Failure {
	switch state := peer.Attr.State; {
	case peer.PortDown:
		return transport.ErrPortDown.Because("the port of the responder, %v, is down", peer)
	case state < qp.RTR:
		return errPeerNotReady.Because("the responder, %v, is in state %v, and drops packets until RTR", peer, state)
	case state == qp.Error && peer.Cause.Reason == dma.ErrProcessGone:
		return nic.ErrPeerGone.Because("the process of the responder, %v, has exited", peer)
	case state == qp.Error:
		ago := (d.fabric.Timers.Now() - peer.FailedAt).Round(time.Microsecond)
		return errPeerFailed.Because("the responder, %v, went into the error state %v ago: %v", peer, ago, peer.Cause)
	}
	return nil
}

func whyNotPaired(own, peer *snapshot) *diag.Failure {
	there, back := &own.Path.Route, &peer.Path.Route
	switch {
	case peer.Type.Service() != own.Type.Service() || peer.Type == qp.XRCSend:
		return errPeerType.Because("this QP is %v, but the responder, %v, is %v", own.Type, peer, peer.Type)
	case !own.PKey.Matches(peer.PKey):
		return transport.ErrPKey.Because("this QP has P_Key %v, and the responder, %v, has %v: "+
			"they must share a partition, and one be a full member", own.PKey, peer, peer.PKey)
	case back.Dst != there.Src:
		return errPeerTaken.Because(
			"the responder, %v, takes packets from %v only, but this QP sends from %v (GID index %d)",
			peer, back.Dst, there.Src, own.Attr.Address.GIDIndex)
	case back.Src != there.Dst:
		return errPeerTaken.Because("the responder, %v, answers from %v (GID index %d), but this QP is connected to %v",
			peer, back.Src, peer.Attr.Address.GIDIndex, there.Dst)
	case peer.Path.DestQP != own.Number:
		return errPeerTaken.Because(
			"the responder, %v, sends its answers to QP %v: its dest_qp_num is not this QP", peer, peer.Path.DestQP)
	case peer.Attr.RecvPSN != own.Attr.SendPSN:
		return psnMismatch(own, peer)
	}
	return nil
}
