package transport

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errSequence = &diag.Reason{Name: "bad_opcode_sequence"}
	errMTU      = &diag.Reason{Name: "path_mtu_mismatch", Fix: "give both QPs the same path_mtu"}
	errQPAccess = &diag.Reason{Name: "qp_lacks_access", Fix: "add the flag to the responder's qp_access_flags"}
	errNoRecv   = &diag.Reason{Name: "no_receive_posted", Routine: true}
)

// responder is the receiving half of a QP.
type responder struct {
	expected roce.PSN
	messages uint32 // the MSN
	heard    bool
	// nakked is set from a NAK until the packet that it asks for arrives. Those
	// that were already on their way behind that packet are dropped in silence.
	nakked bool

	// The message in progress.
	inMessage roce.Operation // its first packet's, while placed is not 0
	placed    int
	target    roce.RETH // of a WRITE
	recv      heldRecv

	replies []reply
	atomics *atomicCache

	// The one ACK or NAK that is owed. A later one replaces it, which is all there
	// is to coalescing.
	owesAck  bool
	ack      roce.Syndrome
	ackedPSN roce.PSN

	refused *diag.Failure // why it sent a fatal NAK
}

// refusal is why a request is not executed.
type refusal struct {
	nak roce.Syndrome
	why *diag.Failure
	// recv is set if it is the receive WQE that is at fault, or is too small.
	recv *fault
}

// notReady asks the requester to try again later.
var notReady = new(refusal)

func invalid(why *diag.Failure) *refusal { return &refusal{nak: roce.NakInvalidRequest, why: why} }

func denied(why *diag.Failure) *refusal { return &refusal{nak: roce.NakRemoteAccess, why: why} }

// handleRequest is the responder of a reliable connection.
func (q *QP) handleRequest(p *roce.Packet) {
	switch ahead := p.PSN.Sub(q.expected); {
	case ahead > 0:
		q.count(diag.OutOfSequence)
		if !q.nakked {
			q.nak(roce.NakSequence)
		}
		return
	case ahead < 0:
		if q.count(diag.DuplicateRequest); !q.heard {
			q.comparePSNs()
		}
		q.repeat(p)
		return
	}
	q.hear()
	gapUnreported := q.owesAck && q.ack == roce.NakSequence
	switch r := q.execute(p); {
	case r == notReady:
		q.count(diag.OutOfBuffer)
		q.nak(roce.NakRNR(q.Attr.MinRNRTimer))
	case r != nil:
		q.refuse(r, q.expected)
	case gapUnreported:
		// This packet was only late. The one that overtook it is still lost.
		q.nak(roce.NakSequence)
	case p.Opcode.Operation().HasPayload():
		q.nakked = false
		q.owe(roce.AckNoCredits, p.PSN)
	default:
		q.nakked, q.owesAck = false, false // the reply acknowledges all before it
	}
}

// handleUnreliable is the responder of a UC QP. Whatever goes wrong costs one
// message, and the next first packet starts afresh.
func (q *QP) handleUnreliable(p *roce.Packet) {
	q.hear()
	if p.PSN != q.expected {
		q.count(diag.OutOfSequence)
		q.placed = 0
	}
	if p.Opcode.Operation().First() {
		q.expected, q.placed = p.PSN, 0
	} else if q.placed == 0 {
		q.expected = p.PSN.Add(1)
		return
	}
	r := q.execute(p)
	switch {
	case r == nil:
		return
	case r == notReady:
		q.count(diag.OutOfBuffer)
		q.drop(p, errNoRecv.Because("no receive was posted"))
	case r.recv != nil:
		q.failRecv(r.recv)
	case r.nak == roce.NakRemoteOperation:
		q.Fail(r.why)
	default:
		q.drop(p, r.why)
	}
	q.expected, q.placed = p.PSN.Add(1), 0
}

// execute runs the checks on a request that has the expected PSN, in the
// specification's order, and carries it out.
func (q *QP) execute(p *roce.Packet) (r *refusal) {
	op := p.Opcode.Operation()
	if r = q.checkSequence(op); r != nil {
		return r
	}
	if r = q.checkLength(op, len(p.Payload)); r != nil {
		return r
	}
	receiver, r := q.receiverOf(p)
	if r != nil {
		return r
	}
	packets := 1
	switch kindOf(op) {
	case roce.SendFirst:
		r = q.takeSend(p, receiver)
	case roce.WriteFirst:
		r = q.takeWrite(p, receiver)
	case roce.ReadRequest:
		packets, r = q.packetsFor(int(p.RETH.Len)), q.takeRead(p, receiver)
	default:
		r = q.takeAtomic(p, receiver)
	}
	if r != nil {
		return r
	}
	q.expected = q.expected.Add(packets)
	q.inMessage, q.placed = kindOf(op), q.placed+len(p.Payload)
	if op.Last() {
		q.placed = 0
		q.messages++
	}
	return nil
}

// kindOf returns SendFirst for every packet of a SEND, WriteFirst for every
// packet of a WRITE, and any other operation as it is.
func kindOf(op roce.Operation) roce.Operation {
	switch {
	case op >= roce.WriteFirst && op <= roce.WriteOnlyImm:
		return roce.WriteFirst
	case op.HasPayload():
		return roce.SendFirst
	}
	return op
}

func (q *QP) checkSequence(op roce.Operation) *refusal {
	switch {
	case q.placed == 0 && !op.First():
		return invalid(errSequence.Because("%v arrived with no message in progress", op))
	case q.placed != 0 && (op.First() || kindOf(op) != q.inMessage):
		return invalid(errSequence.Because("%v arrived within a message that began with %v", op, q.inMessage))
	}
	return nil
}

func (q *QP) checkLength(op roce.Operation, n int) *refusal {
	switch {
	case !op.HasPayload() && n > 0:
		return invalid(errSequence.Because("%v arrived with %d bytes of payload", op, n))
	case n > q.mtu() || !op.Last() && n != q.mtu():
		return invalid(errMTU.Because("%v carries %d bytes, but the responder, QP %v, has a path MTU of %v%s", op, n, q.Number, q.Attr.PathMTU, q.peerMTU()))
	}
	return nil
}

func (q *QP) checkRight(needs qp.Access) *refusal {
	if q.Attr.Access&needs == 0 {
		return invalid(errQPAccess.Because("the responder, QP %v, lacks %v: it has %v", q.Number, needs, q.Attr.Access))
	}
	return nil
}

// refuse sends a fatal NAK for psn and fails the QP. The program learns of it
// from a receive's completion if there is one, and otherwise from an event.
func (q *QP) refuse(r *refusal, psn roce.PSN) {
	if r.why.Reason == ring.ErrProcessGone {
		// A card keeps a dead process's pages until its QPs are gone, so it never NAKs for that.
		q.Fail(r.why)
		return
	}
	q.refused = r.why
	q.owe(r.nak, psn)
	switch {
	case r.recv != nil:
		q.failRecv(r.recv)
	case r.nak == roce.NakRemoteAccess:
		q.count(diag.RespRemoteAccessErrors)
		q.failAsync(diag.QPAccessError, r.why, !q.isOutside)
	case r.nak == roce.NakInvalidRequest:
		q.failAsync(diag.QPRequestError, r.why, !q.isOutside)
	default:
		q.Fail(r.why)
	}
}

func (q *QP) nak(syndrome roce.Syndrome) {
	q.nakked = true
	q.owe(syndrome, q.expected)
}

func (q *QP) owe(syndrome roce.Syndrome, psn roce.PSN) {
	q.owesAck, q.ack, q.ackedPSN = true, syndrome, psn
	if !q.listedAck {
		q.listedAck, q.e.acking = true, append(q.e.acking, q)
	}
}

// sendAck sends what is owed, unless replies must go first: an ACK that passed
// them would tell the requester that they are lost.
func (q *QP) sendAck() {
	if !q.owesAck || len(q.replies) > 0 {
		return
	}
	q.owesAck = false
	p := q.newPacket(roce.Ack, q.ackedPSN)
	p.AETH = roce.AETH{Syndrome: q.ack, MSN: q.messages}
	q.e.Out.draft(p, 0)
	q.seal()
}
