package transport

import (
	"fmt"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// The failures of which one end knows only half. A Diagnoser may know the rest.
var (
	ErrNak      = &diag.Reason{Name: "remote_nak"}
	ErrPortDown = &diag.Reason{Name: "port_down"}
	ErrPathMTU  = &diag.Reason{Name: "path_mtu_mismatch", Fix: "give both QPs the same path_mtu"}
	ErrPKey     = &diag.Reason{Name: "pkey_mismatch", Fix: "choose a pkey_index of the same partition on both sides"}
	ErrDepth    = &diag.Reason{
		Name: "read_depth_exceeded",
		Fix:  "keep each side's max_rd_atomic within the other's max_dest_rd_atomic",
	}
	ErrSilent = &diag.Reason{
		Name: "peer_silent",
		Fix: "check there that the QP is in RTR or RTS with this QP's number, GID and PSN, " +
			"that its GID is RoCE v2, and that UDP port 4791 is open",
	}
	ErrFellSilent = &diag.Reason{
		Name: "peer_fell_silent",
		Fix: "check that the peer's QP outlives the last request, as with a final handshake, " +
			"and that the path is up and carries packets of path_mtu",
	}
	ErrNotReady = &diag.Reason{
		Name: "receiver_not_ready",
		Fix:  "post receives before the peer sends, or set rnr_retry to 7 to wait for them",
	}
	ErrNeverReady = &diag.Reason{
		Name: "receiver_never_ready",
		Fix:  "post a receive there; with rnr_retry 7 the sender waits for ever",
	}
)

// A Diagnoser does what a card cannot: it looks at the other end of a connection. It
// sees only snapshots, so nothing that it does changes what happens.
type Diagnoser interface {
	// Explain returns a better explanation than the plain one, or that.
	Explain(own Snapshot, plain *diag.Failure) *diag.Failure
	// CheckPair warns, as a QP reaches RTR, of attributes that do not suit its peer's.
	CheckPair(own Snapshot)
	// CheckFirstPSN is called when a responder's first request looks like a
	// duplicate. It reports whether it has warned of that.
	CheckFirstPSN(own Snapshot) (warned bool)
}

// A Snapshot is a copy of what explanations need to know of a QP.
type Snapshot struct {
	Device string
	PID    int
	Number roce.QPN
	Type   qp.Type
	Attr   qp.Attr
	Path   Path

	PortDown bool
	PKey     roce.PKey
	SRQ      uint32 // the one that it receives from, or 0

	Cause    *diag.Failure // why it is in the error state
	FailedAt time.Duration
	Refused  *diag.Failure // why it sent a fatal NAK

	UnackedPSN, HighestPSN, ExpectedPSN roce.PSN
	// The oldest request has the PSNs from the first of these up to the second.
	OldestPSN, OldestEndPSN roce.PSN

	RemoteSRQ uint32 // that the oldest request names, on XRC
	RNRNaks   int    // that it has drawn in a row
	RNRFor    time.Duration
}

// Snapshot returns the QP as it is now.
func (q *QP) Snapshot() Snapshot {
	req, resp := &q.requester, &q.responder
	s := Snapshot{
		Device: q.port.Name, PID: q.PID(), Number: q.Number, Type: q.Type, Attr: q.Attr, Path: resp.path,
		PortDown: q.port.Down, PKey: q.port.PKey(q.Attr.PKeyIndex),
		Cause: q.Cause, FailedAt: q.failedAt, Refused: resp.refused,
		UnackedPSN: req.unackedPSN, HighestPSN: req.highestPSN, ExpectedPSN: resp.expectedPSN,
		RNRNaks: req.rnrNaks, RNRFor: (req.now() - req.rnrSince).Round(time.Microsecond),
	}
	if req.dci != nil {
		s.Path, s.Attr.Address.GIDIndex = req.path, req.dci.target.GIDIndex
	}
	if q.Receiver != nil {
		s.SRQ = q.Receiver.Number
	}
	if req.head != nil {
		s.RemoteSRQ, s.OldestPSN, s.OldestEndPSN = req.head.SRQ, req.head.firstPSN, req.head.endPSN()
	}
	return s
}

// String says which QP this is and whose.
func (s Snapshot) String() string {
	if s.PID == 0 {
		return fmt.Sprintf("QP %v on %s", s.Number, s.Device)
	}
	return fmt.Sprintf("QP %v of pid %d on %s", s.Number, s.PID, s.Device)
}

// EmptyQueue explains the run of RNR NAKs that the QP has drawn from a queue.
func (s Snapshot) EmptyQueue(queue string) *diag.Failure {
	reason := ErrNotReady
	if s.Attr.RNRRetry == qp.InfiniteRNRRetry {
		reason = ErrNeverReady
	}
	return reason.Because(
		"%s was empty at each of %d tries over %v; rnr_retry is %d", queue, s.RNRNaks, s.RNRFor, s.Attr.RNRRetry)
}

// explain lets the Diagnoser improve a failure that concerns the peer at the end of path.
func (q *QP) explain(path *Path, plain *diag.Failure) *diag.Failure {
	if q.engine.Diagnoser == nil {
		return plain
	}
	own := q.Snapshot()
	own.Path = *path
	return q.engine.Diagnoser.Explain(own, plain)
}

func (q *QP) checkPair() {
	if q.engine.Diagnoser != nil && q.Type != qp.UD && !q.Type.IsDC() {
		q.engine.Diagnoser.CheckPair(q.Snapshot())
	}
}

func (r *Responder) checkFirstPSN() {
	if d := r.qp.engine.Diagnoser; d != nil && !r.established && !r.warnedOfPSN {
		r.warnedOfPSN = d.CheckFirstPSN(r.qp.Snapshot())
	}
}

// whyRefused explains a fatal NAK.
func (r *Requester) whyRefused(nak roce.Syndrome) *diag.Failure {
	w, target := r.head, ""
	if w.Opcode.HasRemote() {
		target = fmt.Sprintf(" at %#x with rkey %#x", w.RemoteAddr, w.RKey)
	}
	return r.qp.explain(&r.path, ErrNak.Because(
		"QP %v at %v answered %v to %d bytes%s", r.path.DestQP, r.path.Route.Dst, nak, w.size, target))
}

// whySilent explains why the retries ran out.
func (r *Requester) whySilent() *diag.Failure {
	q, route := r.qp, &r.path.Route
	tries := q.Attr.RetryCount + 1
	switch {
	case q.port.Down:
		return q.explain(&r.path, ErrPortDown.Because("the port of %s is down", q.port.Name))
	case r.unackedPSN != q.Attr.SendPSN && !r.isConnecting():
		return q.explain(&r.path, ErrFellSilent.Because(
			"QP %v at %v acknowledged all before PSN %d, and then none of %d tries of %v each",
			r.path.DestQP, route.Dst, r.unackedPSN, tries, r.timeout()))
	}
	return q.explain(&r.path, ErrSilent.Because(
		"QP %v at %v never acknowledged PSN %d, in %d tries of %v each, sent from %v with hop limit %d",
		r.path.DestQP, route.Dst, r.unackedPSN, tries, r.timeout(), route.Src, route.HopLimit))
}

// whyNotReady explains a run of RNR NAKs.
func (r *Requester) whyNotReady() *diag.Failure {
	queue := fmt.Sprintf("the receive queue of QP %v at %v", r.path.DestQP, r.path.Route.Dst)
	return r.qp.explain(&r.path, r.qp.Snapshot().EmptyQueue(queue))
}
