package transport

import (
	"cmp"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errSequence    = &diag.Reason{Name: "bad_opcode_sequence"}
	errWriteLength = &diag.Reason{Name: "write_length_mismatch"}
	errQPAccess    = &diag.Reason{Name: "qp_lacks_access", Fix: "add the flag to the responder's qp_access_flags"}
)

// execute runs the checks on a request that has the expected PSN, in the
// specification's order, and carries it out.
func (r *Responder) execute(p *roce.Packet) outcome {
	op := p.Opcode.Operation()
	if why := r.checkSequence(op); why != nil {
		return invalid(why)
	}
	if why := r.checkLength(op, len(p.Payload)); why != nil {
		return invalid(why)
	}
	receiver, why := r.receiverOf(p)
	if why != nil {
		return invalid(why)
	}
	var o outcome
	packets := 1
	switch kindOf(op) {
	case roce.SendFirst:
		o = r.executeSend(p, receiver)
	case roce.WriteFirst:
		o = r.executeWrite(p, receiver)
	case roce.ReadRequest:
		o = r.executeRead(p, receiver)
		packets = r.qp.packetsFor(int(p.RETH.Len))
	default:
		o = r.executeAtomic(p, receiver)
	}
	if o.verdict != accepted {
		return o
	}
	r.expectedPSN = r.expectedPSN.Add(packets)
	r.inMessage = kindOf(op)
	r.bytesReceived += len(p.Payload)
	if op.Last() {
		r.bytesReceived = 0
		r.msn++
	}
	return o
}

func (r *Responder) checkSequence(op roce.Operation) *diag.Failure {
	switch {
	case r.bytesReceived == 0 && !op.First():
		return errSequence.Because("%v arrived with no message in progress", op)
	case r.bytesReceived != 0 && (op.First() || kindOf(op) != r.inMessage):
		return errSequence.Because("%v arrived within a message that began with %v", op, r.inMessage)
	}
	return nil
}

// checkLength holds every packet of a message but its last to exactly the path MTU.
func (r *Responder) checkLength(op roce.Operation, n int) *diag.Failure {
	switch q := r.qp; {
	case !op.HasPayload() && n > 0:
		return errSequence.Because("%v arrived with %d bytes of payload", op, n)
	case n > q.mtu() || !op.Last() && n != q.mtu():
		return q.explain(&r.path, ErrPathMTU.Because(
			"%v carries %d bytes, but the responder, QP %v, has a path MTU of %v", op, n, q.Number, q.Attr.PathMTU))
	}
	return nil
}

// checkRight looks at the QP's rights. The key has its own.
func (r *Responder) checkRight(needs qp.Access) *diag.Failure {
	if q := r.qp; q.Attr.Access&needs == 0 {
		return errQPAccess.Because("the responder, QP %v, lacks %v: it has %v", q.Number, needs, q.Attr.Access)
	}
	return nil
}

// remotePD returns the protection domain in which a request's rkey must lie.
func (r *Responder) remotePD(receiver *Receiver) mkey.PD {
	if r.qp.Type == qp.XRCRecv {
		return receiver.PD
	}
	return r.qp.PD
}

// remoteAccess returns an access that lasts until the next, as localAccess does.
func (r *Responder) remoteAccess(role dma.Role, receiver *Receiver, rkey uint32, addr uint64) *dma.Access {
	a := &r.qp.engine.access
	a.By, a.Role, a.WQE, a.PD = &r.qp.origin, role, 0, r.remotePD(receiver)
	a.Key, a.Addr = rkey, addr
	return a
}

// executeSend places a packet of a SEND in the receive that its first packet took.
func (r *Responder) executeSend(p *roce.Packet, receiver *Receiver) outcome {
	q, op := r.qp, p.Opcode.Operation()
	size := r.bytesReceived + len(p.Payload)
	if o := r.holdRecv(receiver); o.verdict != accepted {
		return o
	}
	if err := r.checkRoom(size, op.Last()); err != nil {
		return recvFailed(err)
	}
	var inCQE []byte
	if q.ScatterRecv && op.First() && q.fitsCQE(receiver.CQ, r.recv.buffers, size, q.Scatter32Recv) {
		inCQE = p.Payload
	} else if failure := q.scatter(r.recv.buffers, r.bytesReceived, p.Payload, op.Last()); failure != nil {
		return recvFailed(recvProtectionError(failure))
	}
	if !op.Last() {
		return outcome{}
	}
	e := r.recvCQE(p, size)
	if p.Opcode.Headers()&roce.HasIETH != 0 {
		by := mkey.User{PD: r.remotePD(receiver), QPN: q.Number}
		if failure := q.port.Keys.Invalidate(p.InvalidateRKey, by); failure != nil {
			return outcome{refused, roce.NakRemoteAccess, failure, newError(cq.WindowBindError, failure)}
		}
		e.Opcode, e.Imm = mlx5.CQERecvSendInvalidate, p.InvalidateRKey
	}
	r.complete(&e, inCQE)
	return outcome{}
}

// executeWrite places a packet of a WRITE where its first packet said. It checks each
// packet's range as it comes, as a ConnectX does: a WRITE that runs off the end of a
// region places its earlier packets.
func (r *Responder) executeWrite(p *roce.Packet, receiver *Receiver) outcome {
	q, op := r.qp, p.Opcode.Operation()
	size := r.bytesReceived + len(p.Payload)
	if op.First() {
		r.target = p.RETH
	}
	if why := r.checkRight(qp.RemoteWrite); why != nil {
		return invalid(why)
	}
	if size > int(r.target.Len) || op.Last() != (size == int(r.target.Len)) {
		return invalid(errWriteLength.Because("a WRITE of %d bytes had brought %d with its %v", r.target.Len, size, op))
	}
	access := r.remoteAccess(dma.RemoteWrite, receiver, r.target.RKey, r.target.Addr+uint64(r.bytesReceived))
	hasData, hasImm := len(p.Payload) > 0, p.Opcode.Headers()&roce.HasImm != 0 // an empty WRITE checks no key
	if hasImm {
		// Immediate data takes a receive, and nothing may be placed unless there is one.
		if hasData {
			if failure := q.engine.DMA.Check(access, len(p.Payload)); failure != nil {
				return r.denyWriteWithImm(receiver, r.denyWrite(*access, failure))
			}
		}
		if o := r.holdRecv(receiver); o.verdict != accepted {
			return o
		}
	}
	if hasData {
		if failure := q.engine.DMA.Write(access, p.Payload, op.Last()); failure != nil {
			return r.denyWrite(*access, failure)
		}
	}
	if op.Last() {
		q.count(diag.RxWriteRequests)
	}
	if hasImm {
		e := r.recvCQE(p, size)
		e.Opcode = mlx5.CQERecvWriteImm
		r.complete(&e, nil)
	}
	return outcome{}
}

// denyWrite restates the failure of one packet with the numbers of its whole WRITE,
// which are the ones that the programmer knows.
func (r *Responder) denyWrite(access dma.Access, failure *diag.Failure) outcome {
	access.Addr = r.target.Addr
	return denied(cmp.Or(r.qp.engine.DMA.Check(&access, int(r.target.Len)), failure))
}

// denyWriteWithImm also fails the receive that the immediate data was for, if one is
// posted. An unreliable QP drops the message, and keeps the receive.
func (r *Responder) denyWriteWithImm(receiver *Receiver, o outcome) outcome {
	if r.qp.Type.Reliable() && r.holdRecv(receiver).verdict == accepted {
		o.recv = newError(cq.LocalAccessError, o.why)
	}
	return o
}
