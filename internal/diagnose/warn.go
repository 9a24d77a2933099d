package diagnose

import (
	"fmt"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/transport"
)

var (
	errPSN  = &diag.Reason{Name: "psn_mismatch", Fix: "each side's rq_psn must be the other's sq_psn"}
	errSelf = &diag.Reason{
		Name: "connected_to_itself",
		Fix: "start both programs in the same `rxed run`, or start the daemon, `rxed serve`, " +
			"and each program with `rxed run --attach`",
	}
)

// CheckPair implements transport.Diagnoser. It warns, as the second QP of a pair
// connects, of a mismatch that would show only with the first long message.
func (d *Diagnoser) CheckPair(own snapshot) {
	peer := d.connectedPeer(&own)
	if peer == nil || peer.Attr.PathMTU == own.Attr.PathMTU {
		return
	}
	ours, theirs := own.Attr.PathMTU, peer.Attr.PathMTU
	d.warn(&own, diag.Event{
		What:    fmt.Sprintf("a message over %v bytes", min(ours, theirs)),
		Outcome: "remote invalid request error (9)",
		Failure: transport.ErrPathMTU.Because("this QP has a path MTU of %v, and %v has %v", ours, peer, theirs),
	})
}

// CheckFirstPSN implements transport.Diagnoser. It warns a requester that started so
// little behind its responder that the ACK for a duplicate covers its first requests.
// They then seem to succeed.
func (d *Diagnoser) CheckFirstPSN(own snapshot) bool {
	requester := d.connectedPeer(&own)
	if requester == nil || requester.Attr.SendPSN == own.Attr.RecvPSN || requester.HighestPSN.Sub(own.ExpectedPSN) < 0 {
		return false
	}
	d.warn(requester, diag.Event{
		What: "the first requests are taken for duplicates, and never executed", Failure: psnMismatch(requester, &own),
	})
	return true
}

func psnMismatch(requester, responder *snapshot) *diag.Failure {
	if requester.Number == responder.Number && requester.Device == responder.Device {
		// Each plain run has the same address, and numbers its QPs from the same start.
		return errSelf.Because("this QP is connected to itself, with sq_psn %d and rq_psn %d, as if its peer had the "+
			"same GID and number; the programs of two plain runs do, and cannot meet", requester.Attr.SendPSN,
			responder.Attr.RecvPSN)
	}
	return errPSN.Because("this QP began at sq_psn %d, but the responder, %v, has rq_psn %d",
		requester.Attr.SendPSN, responder, responder.Attr.RecvPSN)
}

func (d *Diagnoser) warn(q *snapshot, event diag.Event) {
	event.Kind, event.Device, event.PID, event.QPN = diag.Warning, q.Device, q.PID, q.Number
	d.fabric.Publish(event)
}
