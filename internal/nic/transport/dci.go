package transport

import (
	"time"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// A job of n processes needs n-1 RC QPs in each. With the dynamically connected (DC)
// service it needs a few. An initiator (DCI) is a Requester whose WQEs each name a target
// (DCT). When one names another target, the DCI waits until all before it is acknowledged,
// disconnects, and connects there. In between it works as RC does.

// The ways in which a DCT refuses a DCI.
var (
	errDCKey = &diag.Reason{
		Name: "dc_key_mismatch",
		Fix:  "give each request the dct_access_key with which its DCT was created",
	}
	errDCTDrained = &diag.Reason{Name: "dct_drained", Fix: "keep a DCT until the last request for it has completed"}
	errDCEnded    = &diag.Reason{Name: "dc_connection_ended"}
)

const (
	// dcLinger is how long an idle DCI keeps its connection, in case more work follows.
	dcLinger = 10 * time.Millisecond
	// dcBusyWait is how long a DCI waits when its target has no responder to spare.
	dcBusyWait = time.Millisecond
)

// dcState is how far a DCI's connection has come.
type dcState uint8

const (
	disconnected dcState = iota
	connecting
	connected
)

// initiator is what a DCI's Requester has beyond RC's.
type initiator struct {
	state  dcState
	target mlx5.AV // as the WQE that opened the connection gave it
	linger *timer.Timer
	streams
}

func (r *Requester) newInitiator() *initiator {
	return &initiator{linger: r.qp.engine.Timers.New(r.disconnectIfIdle)}
}

func (r *Requester) isConnecting() bool { return r.dci != nil && r.dci.state == connecting }

// isIdle reports whether every packet that was ever sent has been acknowledged.
func (r *Requester) isIdle() bool { return r.nextPSN == r.unackedPSN && r.allAcked() }

// connect reports whether the DCI is connected to w's target. If it is not, it does
// the next thing towards that.
func (r *Requester) connect(out *Outbox, w *sendWQE) bool {
	d := r.dci
	switch {
	case d.state == connected && d.target == w.AV:
		return true
	case d.state == connecting:
		if r.nextPSN == r.unackedPSN { // it has gone back
			r.sendConnect(out)
		}
		return false
	case !r.isIdle():
		return false
	}
	path, err := r.qp.pathOf(&w.AV)
	if err != nil {
		w.err = err
		return false
	}
	if d.state == connected {
		out.draft(r.qp.newPacket(&r.path, roce.Disconnect, r.nextPSN), 0)
	}
	e := r.qp.engine
	e.lastCookie++ // so that no late packet of an earlier connection passes for this one's
	path.Outside, path.responder = e.network.IsOutside(path.Route.Dst), roce.ConnectQPN
	path.dc = roce.DCETH{Source: r.qp.Number, Cookie: e.lastCookie, Session: roce.NoSession, Target: path.DestQP}
	r.leaveWindow() // which is another host's
	r.path, d.state, d.target = path, connecting, w.AV
	r.sendConnect(out)
	return false
}

func (r *Requester) sendConnect(out *Outbox) {
	p := r.qp.newPacket(&r.path, roce.Connect, r.nextPSN)
	p.AckReq, p.Connect = true, roce.ConnectETH{AccessKey: r.dci.target.DCKey}
	out.draft(p, 0)
	r.nextPSN = r.nextPSN.Add(1)
}

// receiveAsDCI takes a response, if it belongs to the present connection.
func (r *Requester) receiveAsDCI(p *roce.Packet) {
	d := r.dci
	if d.state == disconnected || p.Src != r.path.Route.Dst || p.DC.Cookie != r.path.dc.Cookie {
		return
	}
	isAnswer := p.Opcode.Operation() == roce.Ack && p.AETH.Syndrome == roce.DCConnection
	switch {
	case isAnswer && !p.Connect.Accepted:
		r.handleRefusal(roce.Refusal(p.AETH.MSN))
	case isAnswer && d.state == connecting && p.PSN == r.unackedPSN:
		d.state = connected
		r.path.responder, r.path.dc.Session = p.DC.Source, p.DC.Session
		r.progress(p.PSN.Add(1))
	case !isAnswer && d.state == connected:
		r.Receive(p)
	}
	if d.state == connected {
		d.linger.Reset(dcLinger)
	}
}

func (r *Requester) handleRefusal(refusal roce.Refusal) {
	dct, at := r.path.DestQP, r.path.Route.Dst
	switch {
	case (refusal == roce.RefusedNoSession) == r.isConnecting():
		return // it answers a duplicate of an earlier packet
	case r.allAcked():
		r.dci.state = disconnected // nothing is lost
		return
	case refusal == roce.RefusedBusy:
		r.waitThenResend(dcBusyWait)
		return
	case refusal == roce.RefusedKey:
		r.head.err = newError(cq.RemoteAccessError, errDCKey.Because(
			"DCT %v at %v has another access key than %#x", dct, at, r.dci.target.DCKey))
	case refusal == roce.RefusedNoSession:
		// To connect again and resend could execute a request twice.
		r.head.err = newError(cq.RetryExceeded, errDCEnded.Because(
			"DCT %v at %v has ended the connection, because it was drained or heard nothing for %v",
			dct, at, dcPatience))
	default:
		r.head.err = newError(cq.RetryExceeded, errDCTDrained.Because("DCT %v at %v has been drained", dct, at))
	}
	r.retire()
}

func (r *Requester) disconnectIfIdle() {
	if r.isIdle() && r.head == nil {
		r.disconnect()
	} else if r.dci.state == connected {
		r.dci.linger.Reset(dcLinger)
	}
}

// disconnect gives the target its responder back. The packet is sent once: if it is
// lost, the target frees the responder after a while.
func (r *Requester) disconnect() {
	d := r.dci
	if d == nil {
		return
	}
	if d.state == connected {
		q := r.qp
		p := *q.newPacket(&r.path, roce.Disconnect, r.nextPSN)
		p.DETH.SrcQP, p.Payload = q.Number, nil                    // the first only for traces
		q.engine.AfterCommit(func() { q.engine.Send(q.port, &p) }) // a burst may be open now
	}
	d.state = disconnected
	d.linger.Stop()
}
