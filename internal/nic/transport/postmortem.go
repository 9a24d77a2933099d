package transport

import (
	"fmt"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// This file is what a card cannot do: when the other end is on the same fabric,
// look at it and say why a request failed. Nothing here changes what happens.

var (
	errNak          = &diag.Reason{Name: "remote_nak"}
	errSilent       = &diag.Reason{Name: "peer_silent", Fix: "check there that the QP is in RTR or RTS with this QP's number, GID and PSN, that its GID is RoCE v2, and that UDP port 4791 is open"}
	errFellSilent   = &diag.Reason{Name: "peer_fell_silent", Fix: "check that the peer's QP outlives the last request, as with a final handshake, and that the path is up and carries packets of path_mtu"}
	errPortDown     = &diag.Reason{Name: "port_down"}
	errPeerNotReady = &diag.Reason{Name: "peer_not_ready", Fix: "move both QPs to RTR before either sends"}
	errPeerFailed   = &diag.Reason{Name: "peer_in_error"}
	errPeerType     = &diag.Reason{Name: "peer_type_mismatch", Fix: "create both QPs with the same qp_type"}
	errPeerTaken    = &diag.Reason{Name: "peer_connected_elsewhere", Fix: "each QP needs the other's qp_num, and as dgid the GID at the other's sgid_index"}
	errPSN          = &diag.Reason{Name: "psn_mismatch", Fix: "each side's rq_psn must be the other's sq_psn"}
	errLost         = &diag.Reason{Name: "packets_lost"}
	errStarved      = &diag.Reason{Name: "receiver_not_ready", Fix: "post receives before the peer sends, or set rnr_retry to 7 to wait for them"}
	errStarving     = &diag.Reason{Name: "receiver_never_ready", Fix: "post a receive there; with rnr_retry 7 the sender waits for ever"}

	// ErrPeerGone is the reason when the peer's process has ended.
	ErrPeerGone = &diag.Reason{Name: "peer_process_gone", Fix: "keep the peer's QP until the last request has completed, as with a final handshake"}
)

const unknowable = "it is not on this fabric, so why is not known here"

func (q *QP) peer() (*QP, *diag.Failure) { return q.port.Peer(q.route.Dst, q.Attr.DestQP) }

// mate returns the peer if it is on this fabric and connected back to q.
func (q *QP) mate() *QP {
	if peer, _ := q.peer(); peer != nil && peer.Attr.State >= qp.RTR && peer.Attr.DestQP == q.Number && peer.route.Dst == q.route.Src {
		return peer
	}
	return nil
}

// Name says which QP this is and whose.
func (q *QP) Name() string {
	if q.PID == 0 {
		return fmt.Sprintf("QP %v on %s", q.Number, q.port.Name)
	}
	return fmt.Sprintf("QP %v of pid %d on %s", q.Number, q.PID, q.port.Name)
}

func (q *QP) since(t time.Duration) time.Duration {
	return (q.e.Timers.Now() - t).Round(time.Microsecond)
}

// whyRefused explains a fatal NAK.
func (q *QP) whyRefused(nak roce.Syndrome) *diag.Failure {
	if peer := q.mate(); peer != nil && peer.refused != nil {
		return peer.refused
	}
	var detail string
	if w := q.head; w.Opcode.HasRemote() {
		detail = fmt.Sprintf(" at %#x with rkey %#x", w.RemoteAddr, w.RKey)
	}
	if q.isOutside {
		detail += "; " + unknowable
	}
	return errNak.Because("QP %v at %v answered %v to %d bytes%s", q.Attr.DestQP, q.route.Dst, nak, q.head.size, detail)
}

// whySilent explains why the retries ran out.
func (q *QP) whySilent() *diag.Failure {
	peer, absent := q.peer()
	switch {
	case q.port.Down:
		return errPortDown.Because("the port of %s is down", q.port.Name)
	case absent != nil:
		return absent
	case peer == nil && q.unacked != q.Attr.SendPSN:
		return errFellSilent.Because("QP %v at %v acknowledged all before PSN %d, and then none of %d tries of %v each; "+unknowable,
			q.Attr.DestQP, q.route.Dst, q.unacked, q.Attr.RetryCount+1, q.timeout())
	case peer == nil:
		return errSilent.Because("QP %v at %v never acknowledged PSN %d, in %d tries of %v each, sent from %v with hop limit %d; "+unknowable,
			q.Attr.DestQP, q.route.Dst, q.unacked, q.Attr.RetryCount+1, q.timeout(), q.route.Src, q.route.HopLimit)
	}
	name, ours, theirs := peer.Name(), q.port.PKey(q.Attr.PKeyIndex), peer.port.PKey(peer.Attr.PKeyIndex)
	switch {
	case peer.port.Down:
		return errPortDown.Because("the port of the responder, %s, is down", name)
	case peer.Attr.State < qp.RTR:
		return errPeerNotReady.Because("the responder, %s, is in state %v, and drops packets until RTR", name, peer.Attr.State)
	case peer.Attr.State == qp.Error && peer.Cause.Reason == ring.ErrProcessGone:
		return ErrPeerGone.Because("the process of the responder, %s, has exited", name)
	case peer.Attr.State == qp.Error:
		return errPeerFailed.Because("the responder, %s, went into the error state %v ago: %v", name, q.since(peer.failedAt), peer.Cause)
	case peer.Type.Service() != q.Type.Service() || peer.Type == qp.XRCSend:
		return errPeerType.Because("this QP is %v, but the responder, %s, is %v", q.Type, name, peer.Type)
	case !ours.Matches(theirs):
		return errPKey.Because("this QP has P_Key %v, and the responder, %s, has %v: they must share a partition, and one be a full member", ours, name, theirs)
	case peer.route.Dst != q.route.Src:
		return errPeerTaken.Because("the responder, %s, takes packets from %v only, but this QP sends from %v (GID index %d)", name, peer.route.Dst, q.route.Src, q.Attr.Address.GIDIndex)
	case peer.route.Src != q.route.Dst:
		return errPeerTaken.Because("the responder, %s, answers from %v (GID index %d), but this QP is connected to %v", name, peer.route.Src, peer.Attr.Address.GIDIndex, q.route.Dst)
	case peer.Attr.DestQP != q.Number:
		return errPeerTaken.Because("the responder, %s, sends its answers to QP %v: its dest_qp_num is not this QP", name, peer.Attr.DestQP)
	case peer.Attr.RecvPSN != q.Attr.SendPSN:
		return q.psnMismatch(peer)
	}
	return errLost.Because("the responder, %s, is ready and expects PSN %d, but PSN %d or its answer was lost in all %d tries", name, peer.expected, q.unacked, q.Attr.RetryCount+1)
}

// whyNotReady explains a run of RNR NAKs.
func (q *QP) whyNotReady() *diag.Failure {
	queue := fmt.Sprintf("the receive queue of QP %v at %v", q.Attr.DestQP, q.route.Dst)
	switch peer := q.mate(); {
	case peer == nil:
	case peer.Type == qp.XRCRecv:
		queue = fmt.Sprintf("SRQ %#x, behind %s,", q.head.SRQ, peer.Name())
	case peer.Receiver.Shared:
		queue = fmt.Sprintf("SRQ %#x, which serves %s,", peer.Receiver.Number, peer.Name())
	default:
		queue = "the receive queue of " + peer.Name()
	}
	reason := errStarved
	if q.Attr.RNRRetry == qp.InfiniteRNRRetry {
		reason = errStarving
	}
	return reason.Because("%s was empty at each of %d tries over %v; rnr_retry is %d", queue, q.rnrNaks, q.since(q.rnrSince), q.Attr.RNRRetry)
}

// peerMTU and peerDepth finish a sentence with the other end's figure, if it is known.
func (q *QP) peerMTU() string {
	if peer := q.mate(); peer != nil {
		return fmt.Sprintf(", and %s has %v", peer.Name(), peer.Attr.PathMTU)
	}
	return ""
}

func (q *QP) peerDepth() string {
	if peer := q.mate(); peer != nil {
		return fmt.Sprintf(", and the requester, %s, has max_rd_atomic %d", peer.Name(), peer.Attr.InitiatorDepth)
	}
	return ""
}

// compareMTUs warns, as the second QP of a pair connects, of a mismatch that
// would show only with the first long message.
func (q *QP) compareMTUs() {
	if q.Type == qp.UD {
		return
	}
	if peer := q.mate(); peer != nil && peer.Attr.PathMTU != q.Attr.PathMTU {
		q.publish(diag.Event{
			Kind: diag.Warning, What: fmt.Sprintf("a message over %v bytes", min(peer.Attr.PathMTU, q.Attr.PathMTU)), Outcome: "remote invalid request error (9)",
			Failure: errMTU.Because("this QP has a path MTU of %v%s", q.Attr.PathMTU, q.peerMTU()),
		})
	}
}

func (q *QP) psnMismatch(responder *QP) *diag.Failure {
	return errPSN.Because("this QP began at sq_psn %d, but the responder, %s, has rq_psn %d", q.Attr.SendPSN, responder.Name(), responder.Attr.RecvPSN)
}

// comparePSNs warns a requester that started so little behind its responder that
// the ACK for a duplicate covers its first requests. They then seem to succeed.
func (q *QP) comparePSNs() {
	if peer := q.mate(); peer != nil && peer.Attr.SendPSN != q.Attr.RecvPSN && peer.highest.Sub(q.expected) >= 0 && !peer.warnedPSN {
		peer.warnedPSN = true
		peer.publish(diag.Event{Kind: diag.Warning, What: "the first requests are taken for duplicates, and never executed", Failure: peer.psnMismatch(q)})
	}
}
