package transport

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// A DC target (DCT) has no peer. It lends a Responder to each DCI that connects with its
// access key, and all of them take receives from one SRQ. A request that is refused ends
// its own connection, and the DCT goes on.

// MaxDCConnections is how many DCIs a DCT serves at once. Any more wait their turn.
const MaxDCConnections = 4096

const (
	// dcPatience is how long a DCT keeps the responder of a DCI that has gone silent.
	dcPatience = 30 * time.Second
	// firstDCResponder starts the QP numbers of responders, as on a ConnectX. Packets
	// find theirs by the DCT and the session.
	firstDCResponder = 0x800000
	// vendorAbandoned marks a receive whose message will never end. UCX posts it again.
	vendorAbandoned mlx5.VendorSyndrome = 0x99
)

var errDCAbandoned = &diag.Reason{Name: "dc_message_abandoned"}

// target is what a DCT has in place of one Responder.
type target struct {
	bySession   map[uint32]*Responder
	byInitiator map[connectionID]*Responder
	lastSession uint32
	replying    []*Responder // those with replies to send, in turn
	sweep       *timer.Timer

	drained       bool
	keyViolations uint32
}

// connectionID is what a repeated Connect has in common with the first.
type connectionID struct {
	gid    roce.GID
	dci    roce.QPN
	cookie uint32
}

func (q *QP) newTarget() *target {
	return &target{
		bySession: map[uint32]*Responder{}, byInitiator: map[connectionID]*Responder{},
		sweep: q.engine.Timers.New(q.closeSilent),
	}
}

// receiveAsDCT takes a request.
func (q *QP) receiveAsDCT(p *roce.Packet) {
	op := p.Opcode.Operation()
	if op == roce.Connect {
		q.handleConnect(p)
		return
	}
	r := q.target.bySession[p.DC.Session]
	known := r != nil && r.connectionID() == connectionID{p.Src, p.DC.Source, p.DC.Cookie}
	switch {
	case op == roce.Disconnect:
		if known {
			r.close("its DCI disconnected")
		}
	case !known:
		q.refuseDCI(p, roce.RefusedNoSession)
	case r.refused != nil:
		r.scheduleAck(r.ack, r.ackPSN) // the fatal NAK may have been lost
	default:
		r.heardAt = q.engine.Timers.Now()
		r.Receive(p)
	}
}

func (r *Responder) connectionID() connectionID {
	return connectionID{r.path.Route.Dst, r.path.DestQP, r.path.dc.Cookie}
}

func (q *QP) handleConnect(p *roce.Packet) {
	t := q.target
	r := t.byInitiator[connectionID{p.Src, p.DC.Source, p.DC.Cookie}]
	switch {
	case r != nil: // the answer was lost
	case t.drained:
		q.refuseDCI(p, roce.RefusedNoTarget)
		return
	case p.Connect.AccessKey != q.DCKey:
		t.keyViolations++
		q.raise(diag.DCKeyViolation)
		q.drop(p, errDCKey.Because(
			"DCI %v at %v gave the access key %#x, and this DCT has another", p.DC.Source, p.Src, p.Connect.AccessKey))
		q.refuseDCI(p, roce.RefusedKey)
		return
	case len(t.bySession) == MaxDCConnections:
		q.refuseDCI(p, roce.RefusedBusy)
		return
	default:
		r = q.lendResponder(p)
	}
	q.answerConnect(&r.path, p.PSN, roce.ConnectETH{Accepted: true}, 0)
}

func (q *QP) lendResponder(connect *roce.Packet) *Responder {
	t := q.target
	for taken := true; taken; taken = t.bySession[t.lastSession] != nil {
		t.lastSession = (t.lastSession + 1) % roce.NoSession
	}
	r := &Responder{
		qp: q, path: q.pathBack(connect), expectedPSN: connect.PSN.Add(1),
		established: true, heardAt: q.engine.Timers.Now(),
	}
	r.path.dc.Session = t.lastSession
	r.path.dc.Source = roce.QPN(firstDCResponder + t.lastSession%MaxDCConnections)
	t.bySession[t.lastSession], t.byInitiator[r.connectionID()] = r, r
	if !t.sweep.Running() {
		t.sweep.Reset(dcPatience)
	}
	q.count(diag.RxDCTConnect)
	return r
}

// pathBack returns the way to the DCI that sent p.
func (q *QP) pathBack(p *roce.Packet) Path {
	a := q.Attr.Address
	a.GID = p.Src
	path := Path{
		Route: routeTo(&a, p.Dst, p.SrcPort), DestQP: p.DC.Source, Outside: q.engine.network.IsOutside(p.Src), dc: p.DC,
	}
	path.dc.Source = roce.ConnectQPN
	return path
}

func (q *QP) refuseDCI(p *roce.Packet, why roce.Refusal) {
	q.answerConnect(new(q.pathBack(p)), p.PSN, roce.ConnectETH{}, why)
}

func (q *QP) answerConnect(path *Path, psn roce.PSN, answer roce.ConnectETH, why roce.Refusal) {
	p := q.newPacket(path, roce.Ack, psn)
	p.AETH, p.Connect = roce.AETH{Syndrome: roce.DCConnection, MSN: uint32(why)}, answer
	p.DETH.SrcQP, p.Payload = q.Number, nil // the first only for traces
	q.engine.Send(q.port, p)
}

// close takes a responder back. cause says why a message in progress will not end.
func (r *Responder) close(cause string) {
	q := r.qp
	r.abandonRecv(cause)
	r.replies, r.ackPending = nil, false
	delete(q.target.bySession, r.path.dc.Session)
	delete(q.target.byInitiator, r.connectionID())
}

// abandonRecv gives the program back the receive that a DCT's responder holds, if any.
func (r *Responder) abandonRecv(cause string) {
	if r.recv.from != nil {
		r.completeWithError(&completionError{cq.RemoteAborted, vendorAbandoned, errDCAbandoned.Because(
			"the SEND from DCI %v at %v ended after %d bytes: %s",
			r.path.DestQP, r.path.Route.Dst, r.bytesReceived, cause)})
	}
}

// responders returns those that a DCT has lent, in an order that a replay repeats.
func (t *target) responders() []*Responder {
	return slices.SortedFunc(maps.Values(t.bySession), func(a, b *Responder) int {
		return cmp.Compare(a.path.dc.Session, b.path.dc.Session)
	})
}

func (q *QP) closeSilent() {
	t := q.target
	for _, r := range t.responders() {
		if q.engine.Timers.Now()-r.heardAt >= dcPatience {
			r.close("its DCI went silent")
		}
	}
	if len(t.bySession) > 0 {
		t.sweep.Reset(dcPatience)
	}
}

// transmit sends one burst of the replies of one responder, and reports whether there are more.
func (t *target) transmit(out *Outbox) (more bool) {
	if len(t.replying) == 0 {
		return false
	}
	r := t.replying[0]
	t.replying = slices.Delete(t.replying, 0, 1)
	r.listedForReply = r.Transmit(out)
	if r.listedForReply {
		t.replying = append(t.replying, r)
	}
	return len(t.replying) > 0
}

// reset forgets every connection, and completes nothing.
func (t *target) reset() {
	for _, r := range t.bySession {
		r.replies, r.ackPending = nil, false
	}
	clear(t.bySession)
	clear(t.byInitiator)
	t.sweep.Stop()
}

// Drain ends a DCT's connections and refuses new ones, so that it can be destroyed with
// none of its SRQ's receives in use. An event follows.
func (q *QP) Drain() {
	q.target.drained = true
	for _, r := range q.target.responders() {
		r.close("the DCT was drained")
	}
	q.raise(diag.DCTDrained)
}

// TargetState is where a DCT stands.
type TargetState struct {
	Connections   int
	KeyViolations uint32
	Drained       bool
}

// TargetState returns where a DCT stands, and zeros for any other QP.
func (q *QP) TargetState() TargetState {
	if t := q.target; t != nil {
		return TargetState{len(t.bySession), t.keyViolations, t.drained}
	}
	return TargetState{}
}

// SnapshotFacing returns q as the peer of another QP. A DCT is then as if it were
// connected to that one, which chooses the PSNs.
func (q *QP) SnapshotFacing(other *Snapshot) Snapshot {
	s := q.Snapshot()
	if q.Type != qp.DCT {
		return s
	}
	there := &other.Path.Route
	s.Path = Path{Route: roce.Route{Src: there.Dst, Dst: there.Src}, DestQP: other.Number}
	s.Attr.RecvPSN, s.ExpectedPSN = other.Attr.SendPSN, other.UnackedPSN
	if r := q.target.byInitiator[connectionID{there.Src, other.Number, other.Path.dc.Cookie}]; r != nil {
		s.Refused, s.ExpectedPSN = r.refused, r.expectedPSN
	}
	return s
}
