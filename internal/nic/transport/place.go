package transport

import (
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errRecvTooSmall = &diag.Reason{Name: "receive_too_small", Fix: "post receives as large as the largest message; on UD, 40 bytes larger for the GRH"}
	errWriteLength  = &diag.Reason{Name: "write_length_mismatch"}
	errNoSRQ        = &diag.Reason{Name: "no_such_srq"}
)

// heldRecv is the receive WQE that the responder has taken and not yet completed.
type heldRecv struct {
	from    *Receiver // nil if there is none
	counter uint16
	list    []mlx5.Data
	size    int
}

// receiverOf returns where a request lands. On XRC each packet names an SRQ.
func (q *QP) receiverOf(p *roce.Packet) (*Receiver, *refusal) {
	if q.Type != qp.XRCRecv {
		return q.Receiver, nil
	}
	if r := q.SRQs(p.SRQ); r != nil && (q.recv.from == nil || q.recv.from == r) {
		return r, nil
	}
	return nil, invalid(errNoSRQ.Because("the XRC domain of QP %v has no SRQ %#x for this message", q.Number, p.SRQ))
}

// remoteUser returns on whose authority a request's rkey is used.
func (q *QP) remoteUser(r *Receiver) mkey.User {
	if q.Type == qp.XRCRecv {
		return mkey.User{PD: r.PD, QPN: q.Number}
	}
	return q.user()
}

// holdRecv makes sure that the responder holds a receive. One that was taken for
// a UC message that never ended serves the next.
func (q *QP) holdRecv(r *Receiver) *refusal {
	if q.recv.from != nil {
		return nil
	}
	counter, wqe, failure := r.Queue.Take()
	switch {
	case failure != nil:
		return &refusal{nak: roce.NakRemoteOperation, why: failure}
	case wqe == nil:
		return notReady
	}
	q.Trace(diag.TraceRecvWQE, wqe)
	list, err := mlx5.DecodeRecv(q.recv.list[:0], wqe)
	q.recv = heldRecv{r, counter, list, sizeOf(list)}
	if err != nil {
		return recvFailed(&fault{cq.LocalQPOperationError, mlx5.VendorBadRecvWQE, errBadWQE.Because("in the receive WQE at index %d, %v", counter, err)})
	}
	if f := q.sabotage(cq.Recv); f != nil {
		return recvFailed(f)
	}
	return nil
}

func recvFailed(f *fault) *refusal {
	if f.status == cq.LocalLengthError {
		return &refusal{roce.NakInvalidRequest, f.why, f}
	}
	return &refusal{roce.NakRemoteOperation, f.why, f}
}

// checkRoom fails the held receive if it cannot take n bytes.
func (q *QP) checkRoom(n int, whole bool) *refusal {
	if n <= q.recv.size {
		return nil
	}
	length := "has"
	switch {
	case q.Type == qp.UD:
		length = "and its 40-byte GRH have"
	case !whole:
		length = "has more than"
	}
	return recvFailed(&fault{cq.LocalLengthError, mlx5.VendorRecvTooSmall, errRecvTooSmall.Because(
		"the message %s %d bytes, but the receive posted to QP %v holds %d", length, n, q.Number, q.recv.size)})
}

// fillRecv places part of a message in the held receive.
func (q *QP) fillRecv(offset int, data []byte, last bool) *refusal {
	if failure := q.scatter(q.recv.list, q.recv.from.PD, offset, data, last); failure != nil {
		return recvFailed(protectionFault(failure))
	}
	return nil
}

func (q *QP) takeSend(p *roce.Packet, receiver *Receiver) *refusal {
	op, size := p.Opcode.Operation(), q.placed+len(p.Payload)
	if r := q.holdRecv(receiver); r != nil {
		return r
	}
	if r := q.checkRoom(size, op.Last()); r != nil {
		return r
	}
	var inCQE []byte
	if q.ScatterRecv && op.First() && q.fitsCQE(receiver.CQ, q.recv.list, receiver.PD, p.Payload) {
		inCQE = p.Payload
	} else if r := q.fillRecv(q.placed, p.Payload, op.Last()); r != nil {
		return r
	}
	if !op.Last() {
		return nil
	}
	e := q.recvCQE(p, size)
	if p.Opcode.Headers()&roce.HasIETH != 0 {
		if failure := q.port.Keys.Invalidate(p.InvalidateRKey, q.remoteUser(receiver)); failure != nil {
			return denied(failure)
		}
		e.Opcode, e.Imm = mlx5.CQERecvSendInvalidate, p.InvalidateRKey
	}
	q.completeRecv(&e, inCQE)
	return nil
}

// recvCQE returns the CQE of a SEND of n bytes that ended with packet p.
func (q *QP) recvCQE(p *roce.Packet, n int) mlx5.CQE {
	e := mlx5.CQE{Opcode: mlx5.CQERecvSend, Len: uint32(n), SrcQP: uint32(q.Attr.DestQP), Solicited: p.Solicited}
	if p.Opcode.Headers()&roce.HasImm != 0 {
		e.Opcode, e.Imm = mlx5.CQERecvSendImm, p.Imm
	}
	return e
}

// takeWrite checks each packet's range as it comes, as a ConnectX does: a WRITE
// that runs off the end of a region places its earlier packets.
func (q *QP) takeWrite(p *roce.Packet, receiver *Receiver) *refusal {
	op, size := p.Opcode.Operation(), q.placed+len(p.Payload)
	if op.First() {
		q.target = p.RETH
	}
	if r := q.checkRight(qp.RemoteWrite); r != nil {
		return r
	}
	if size > int(q.target.Len) || op.Last() != (size == int(q.target.Len)) {
		return invalid(errWriteLength.Because("a WRITE of %d bytes had brought %d with its %v", q.target.Len, size, op))
	}
	var place mkey.Place
	if len(p.Payload) > 0 {
		request := mkey.Request{Key: q.target.RKey, Addr: q.target.Addr + uint64(q.placed), Len: uint64(len(p.Payload)), Needs: qp.RemoteWrite}
		var failure *diag.Failure
		if place, failure = q.port.Keys.Resolve(request, q.remoteUser(receiver)); failure != nil {
			return denied(q.ofWhole(failure, request, receiver))
		}
	}
	withImm := p.Opcode.Headers()&roce.HasImm != 0
	if withImm {
		if r := q.holdRecv(receiver); r != nil {
			return r
		}
	}
	if len(p.Payload) > 0 {
		q.store(place, p.Payload, op.Last())
	}
	if op.Last() {
		q.count(diag.RxWriteRequests)
	}
	if withImm {
		e := q.recvCQE(p, size)
		e.Opcode = mlx5.CQERecvWriteImm
		q.completeRecv(&e, nil)
	}
	return nil
}

// ofWhole restates the failure of one packet with the numbers of its whole WRITE,
// which are the ones that the programmer knows.
func (q *QP) ofWhole(failure *diag.Failure, packet mkey.Request, receiver *Receiver) *diag.Failure {
	packet.Addr, packet.Len = q.target.Addr, uint64(q.target.Len)
	if _, whole := q.port.Keys.Resolve(packet, q.remoteUser(receiver)); whole != nil {
		return whole
	}
	return failure
}

// Forget gives up the receive that q holds from an SRQ that is being destroyed.
// The rest of its message is then refused, since it names no SRQ.
func (q *QP) Forget(r *Receiver) {
	if q.recv.from == r {
		q.recv.from = nil
	}
}
