package transport

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errNotReceiving = &diag.Reason{Name: "qp_not_receiving", Routine: true}
	errStranger     = &diag.Reason{Name: "not_the_peer", Routine: true}
	errPKey         = &diag.Reason{Name: "pkey_mismatch", Fix: "choose a pkey_index of the same partition on both sides"}
)

// Receive hands q a packet with a good ICRC; raw is the same as bytes. Both must
// last until the next commit.
func (q *QP) Receive(p *roce.Packet, raw []byte) {
	q.Trace(diag.TraceReceived, raw)
	switch pkey := q.port.PKey(q.Attr.PKeyIndex); {
	case q.Attr.State < qp.RTR || q.Attr.State == qp.Error:
		q.drop(p, errNotReceiving.Because("the QP is in state %v", q.Attr.State))
	case p.Opcode.Service() != q.Type.Service():
		q.drop(p, errStranger.Because("the QP is of type %v", q.Type))
	case !pkey.Matches(p.PKey):
		q.port.PKeyViolations++
		q.count(diag.RcvConstraintErrors)
		q.drop(p, errPKey.Because("its P_Key %v does not match the QP's %v", p.PKey, pkey))
	case q.Type == qp.UD:
		q.handleDatagram(p, raw)
	case p.Src != q.route.Dst:
		q.drop(p, errStranger.Because("it came from %v, but the QP is connected to %v", p.Src, q.route.Dst))
	case p.Opcode.Operation().IsResponse():
		q.handleResponse(p)
	case q.Type == qp.UC:
		q.handleUnreliable(p)
	case q.Type == qp.XRCSend:
		q.drop(p, errStranger.Because("an %v QP takes no requests", q.Type))
	default:
		q.handleRequest(p)
	}
}

// drop reports a packet that is discarded. Where the transport is reliable, its
// sender will time out and tell the whole story.
func (q *QP) drop(p *roce.Packet, why *diag.Failure) {
	q.publish(diag.Event{
		Kind: diag.PacketDrop, What: p.Opcode.String(), Outcome: "dropped", Failure: why,
		Echo: q.Type.Reliable() && !q.isOutside,
	})
}

// hear notes a request from the peer.
func (q *QP) hear() {
	if q.heard {
		return
	}
	q.heard = true
	if q.Attr.State == qp.RTR {
		q.raise(diag.Established)
	}
	if q.OnFirstPacket != nil {
		q.e.Later(q.OnFirstPacket)
	}
}
