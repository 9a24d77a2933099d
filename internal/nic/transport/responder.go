package transport

import (
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errNoRecv = &diag.Reason{Name: "no_receive_posted", Routine: true}

// A Responder is the receiving half of a QP. It executes the one packet whose PSN it
// expects, and no other. A later PSN means that packets were lost, and draws a NAK. An
// earlier one is a duplicate, which is answered again but never executed twice.
type Responder struct {
	qp   *QP
	path Path

	expectedPSN roce.PSN
	msn         uint32 // the message sequence number: how many messages have ended
	established bool   // a request has arrived
	// nakked is set from a NAK until the packet that it asks for arrives. Those
	// that were already on their way behind that packet are dropped in silence.
	nakked bool

	// The message in progress.
	inMessage     roce.Operation // its first packet's, while bytesReceived is not 0
	bytesReceived int
	target        roce.RETH // of a WRITE
	recv          heldRecv

	replies        []reply
	listedForReply bool          // in its DCT's list
	heardAt        time.Duration // on a DCT, when its DCI last sent
	atomics        *atomicCache

	// The one ACK or NAK that waits to be sent. A later one replaces it, since it
	// covers all before it.
	ackPending   bool
	listedForAck bool // in the engine's list
	ack          roce.Syndrome
	ackPSN       roce.PSN

	refused     *diag.Failure // why it sent a fatal NAK
	warnedOfPSN bool
}

// verdict is what becomes of a request that has the expected PSN.
type verdict uint8

const (
	accepted         verdict = iota
	receiverNotReady         // no receive is posted, so the requester should try again later
	refused
)

// outcome is a verdict and, for a refusal, its grounds. The zero outcome accepts.
type outcome struct {
	verdict verdict
	nak     roce.Syndrome
	why     *diag.Failure
	// recv is set if the receive WQE fails with the request.
	recv *completionError
}

func invalid(why *diag.Failure) outcome { return outcome{refused, roce.NakInvalidRequest, why, nil} }

func denied(why *diag.Failure) outcome { return outcome{refused, roce.NakRemoteAccess, why, nil} }

func (r *Responder) reset() {
	*r = Responder{qp: r.qp, listedForAck: r.listedForAck}
	if r.qp.ownsReceiver() {
		r.qp.Receiver.Queue.Reset()
	}
}

// Receive takes a request of a reliable connection.
func (r *Responder) Receive(p *roce.Packet) {
	q := r.qp
	switch ahead := p.PSN.Sub(r.expectedPSN); {
	case ahead > 0:
		q.count(diag.OutOfSequence)
		if !r.nakked {
			r.scheduleNak(roce.NakSequence)
		}
		return
	case ahead < 0:
		q.count(diag.DuplicateRequest)
		r.checkFirstPSN()
		r.handleDuplicate(p)
		return
	}
	r.noteEstablished()
	gapUnreported := r.ackPending && r.ack == roce.NakSequence
	switch o := r.execute(p); {
	case o.verdict == receiverNotReady:
		q.count(diag.OutOfBuffer)
		r.scheduleNak(roce.NakRNR(q.Attr.MinRNRTimer))
	case o.verdict == refused:
		r.refuse(o, r.expectedPSN)
	case gapUnreported:
		// This packet was only late. The one that overtook it is still lost.
		r.scheduleNak(roce.NakSequence)
	case p.Opcode.Operation().HasPayload():
		r.nakked = false
		r.scheduleAck(roce.AckNoCredits, p.PSN)
	default:
		r.nakked, r.ackPending = false, false // the reply acknowledges all before it
	}
}

// handleDuplicate answers a request that has been executed before.
func (r *Responder) handleDuplicate(p *roce.Packet) {
	switch op := p.Opcode.Operation(); {
	case op.HasPayload():
		if !r.ackPending || r.ack.IsAck() {
			r.scheduleAck(roce.AckNoCredits, r.expectedPSN.Add(-1))
		}
	case op == roce.ReadRequest:
		r.repeatRead(p)
	default:
		r.repeatAtomic(p)
	}
}

// receiveUnreliable takes a request of an unreliable connection (UC). Whatever goes
// wrong costs one message, and the next first packet starts afresh.
func (r *Responder) receiveUnreliable(p *roce.Packet) {
	q := r.qp
	r.noteEstablished()
	if p.PSN != r.expectedPSN {
		q.count(diag.OutOfSequence)
		r.bytesReceived = 0
	}
	if p.Opcode.Operation().First() {
		r.expectedPSN, r.bytesReceived = p.PSN, 0
	} else if r.bytesReceived == 0 {
		r.expectedPSN = p.PSN.Add(1)
		return
	}
	if o := r.execute(p); o.verdict != accepted {
		r.discard(p, o)
		r.expectedPSN, r.bytesReceived = p.PSN.Add(1), 0
	}
}

// discard deals with a request of an unreliable service that was not accepted.
// Its sender is never told.
func (r *Responder) discard(p *roce.Packet, o outcome) {
	q := r.qp
	switch {
	case o.verdict == receiverNotReady:
		q.count(diag.OutOfBuffer)
		q.drop(p, errNoRecv.Because("no receive was posted"))
	case o.recv != nil:
		r.failRecv(o.recv)
	case o.nak == roce.NakRemoteOperation:
		q.Fail(o.why)
	default:
		q.drop(p, o.why)
	}
}

// noteEstablished tells the program of the first request, if its QP is still in RTR.
func (r *Responder) noteEstablished() {
	if r.established {
		return
	}
	r.established = true
	q := r.qp
	if q.Attr.State == qp.RTR {
		q.raise(diag.Established)
	}
	if q.OnFirstPacket != nil {
		q.engine.AfterCommit(q.OnFirstPacket)
	}
}

// refuse sends a fatal NAK for psn and fails the QP. The program learns of it
// from a receive's completion if there is one, and otherwise from an event.
func (r *Responder) refuse(o outcome, psn roce.PSN) {
	q := r.qp
	if o.why.Reason == dma.ErrProcessGone {
		// A card keeps a dead process's pages until its QPs are gone, so it never NAKs for that.
		q.Fail(o.why)
		return
	}
	r.refused = o.why
	r.scheduleAck(o.nak, psn)
	if o.nak == roce.NakRemoteAccess {
		q.count(diag.RespRemoteAccessErrors)
	}
	switch {
	case o.recv != nil:
		r.failRecv(o.recv)
	case q.Type == qp.DCT: // only this connection ends
		r.abandonRecv("it was refused")
		q.publish(diag.Event{
			Kind: diag.PacketDrop, What: "a DCI's request", Outcome: "refused", Failure: o.why, Echo: !r.path.Outside,
		})
	case o.nak == roce.NakRemoteAccess:
		q.failAsync(diag.QPAccessError, o.why, !r.path.Outside)
	case o.nak == roce.NakInvalidRequest:
		q.failAsync(diag.QPRequestError, o.why, !r.path.Outside)
	default:
		q.Fail(o.why)
	}
}

// scheduleNak asks for the expected packet again.
func (r *Responder) scheduleNak(syndrome roce.Syndrome) {
	r.nakked = true
	r.scheduleAck(syndrome, r.expectedPSN)
}

func (r *Responder) scheduleAck(syndrome roce.Syndrome, psn roce.PSN) {
	r.ackPending, r.ack, r.ackPSN = true, syndrome, psn
	if !r.listedForAck {
		r.listedForAck = true
		r.qp.engine.acking = append(r.qp.engine.acking, r)
	}
}

// sendAck sends the pending ACK or NAK, unless replies must go first: an ACK that
// passed them would tell the requester that they are lost.
func (r *Responder) sendAck(out *Outbox) {
	if !r.ackPending || len(r.replies) > 0 {
		return
	}
	r.ackPending = false
	p := r.qp.newPacket(&r.path, roce.Ack, r.ackPSN)
	p.AETH = roce.AETH{Syndrome: r.ack, MSN: r.msn}
	out.draft(p, 0)
	r.qp.seal()
	if r.path.Outside && !r.qp.port.Down {
		out.outsideAcks++
	}
}
