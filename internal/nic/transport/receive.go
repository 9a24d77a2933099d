package transport

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errNotReceiving = &diag.Reason{Name: "qp_not_receiving", Routine: true}
	errStranger     = &diag.Reason{Name: "not_the_peer", Routine: true}
)

// Receive checks that a packet with a good ICRC is meant for q, and hands it to one
// of its halves. raw is the same packet as bytes. Both must last until the next commit.
func (q *QP) Receive(p *roce.Packet, raw []byte) {
	q.Trace(diag.TraceReceived, raw)
	q.client.received += len(raw)
	if p.ECN() == roce.CongestionExperienced && !p.Dst.IsMulticast() && q.Attr.State >= qp.RTR {
		q.answerMark(p)
	}
	pkey, peer := q.port.PKey(q.Attr.PKeyIndex), q.responder.path.Route.Dst
	switch {
	case q.Attr.State < qp.RTR || q.Attr.State == qp.Error:
		q.drop(p, errNotReceiving.Because("the QP is in state %v", q.Attr.State))
	case p.Opcode.Service() != q.Type.Service():
		q.drop(p, errStranger.Because("the QP is of type %v", q.Type))
	case !pkey.Matches(p.PKey):
		q.port.PKeyViolations++
		q.count(diag.RcvConstraintErrors)
		q.drop(p, ErrPKey.Because("its P_Key %v does not match the QP's %v", p.PKey, pkey))
	case q.Type == qp.UD:
		q.responder.receiveDatagram(p, raw)
	case q.Type == qp.DCT && !p.Opcode.Operation().IsResponse():
		q.receiveAsDCT(p)
	case q.Type == qp.DCI && p.Opcode.Operation().IsResponse():
		q.requester.receiveAsDCI(p)
	case q.Type.IsDC():
		q.drop(p, errStranger.Because("a DCI only sends requests, and a DCT only answers them; the QP is a %v", q.Type))
	case p.Src != peer:
		q.drop(p, errStranger.Because("it came from %v, but the QP is connected to %v",
			p.Src, q.responder.path.Route.Dst))
	case p.Opcode.Operation().IsResponse():
		q.requester.Receive(p)
	case q.Type == qp.UC:
		q.responder.receiveUnreliable(p)
	case q.Type == qp.XRCSend:
		q.drop(p, errStranger.Because("an %v QP takes no requests", q.Type))
	default:
		q.responder.Receive(p)
	}
}

// drop reports a packet that is discarded. Where the transport is reliable, its
// sender will time out and get the whole explanation.
func (q *QP) drop(p *roce.Packet, why *diag.Failure) {
	q.publish(diag.Event{
		Kind: diag.PacketDrop, What: p.Opcode.String(), Outcome: "dropped", Failure: why,
		Echo: q.Type.Reliable() && !q.engine.network.IsOutside(p.Src),
	})
}
