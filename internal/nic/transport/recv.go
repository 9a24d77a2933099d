package transport

import (
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errNoSRQ        = &diag.Reason{Name: "no_such_srq"}
	errRecvTooSmall = &diag.Reason{
		Name: "receive_too_small",
		Fix:  "post receives as large as the largest message; on UD, 40 bytes larger for the GRH",
	}
)

// Receiver is where the messages for a QP land: its own receive queue, or a shared one (SRQ).
type Receiver struct {
	Queue     *ring.RecvQueue
	Shared    bool
	Number    uint32  // of an SRQ
	PD        mkey.PD // of the buffers
	CQ        *ring.CQ
	UserIndex uint32
}

// heldRecv is the receive WQE that the responder has taken and not yet completed.
type heldRecv struct {
	from *Receiver // nil if there is none
	buffers
	size int
}

// receiverOf returns where a request lands. On XRC each packet names an SRQ.
func (r *Responder) receiverOf(p *roce.Packet) (*Receiver, *diag.Failure) {
	q := r.qp
	if q.Type != qp.XRCRecv {
		return q.Receiver, nil
	}
	if srq := q.SRQs(p.SRQ); srq != nil && (r.recv.from == nil || r.recv.from == srq) {
		return srq, nil
	}
	return nil, errNoSRQ.Because("the XRC domain of QP %v has no SRQ %#x for this message", q.Number, p.SRQ)
}

// holdRecv makes sure that the responder holds a receive. One that was taken for
// a UC message that never ended serves the next.
func (r *Responder) holdRecv(from *Receiver) outcome {
	if r.recv.from != nil {
		return outcome{}
	}
	index, wqe, failure := from.Queue.Take()
	switch {
	case failure != nil:
		return outcome{refused, roce.NakRemoteOperation, failure, nil}
	case wqe == nil:
		return outcome{verdict: receiverNotReady}
	}
	r.qp.Trace(diag.TraceRecvWQE, wqe)
	list, err := mlx5.DecodeRecv(r.recv.list[:0], wqe)
	r.recv = heldRecv{from, buffers{list, from.PD, index}, sizeOf(list)}
	if err != nil {
		why := errBadWQE.Because("in the receive WQE at index %d, %v", index, err)
		return recvFailed(&completionError{cq.LocalQPOperationError, mlx5.VendorBadRecvWQE, why})
	}
	if o := r.qp.engine.QPObserver; o != nil {
		o.TookRecv(r.qp, from, index, list)
	}
	if injected := r.qp.injectedError(cq.Recv); injected != nil {
		return recvFailed(injected)
	}
	return outcome{}
}

// recvFailed refuses a request because of the receive that it took.
func recvFailed(err *completionError) outcome {
	if err.status == cq.LocalLengthError {
		return outcome{refused, roce.NakInvalidRequest, err.why, err}
	}
	return outcome{refused, roce.NakRemoteOperation, err.why, err}
}

// checkRoom fails the held receive if it cannot take n bytes, which are the whole
// message or its start.
func (r *Responder) checkRoom(n int, whole bool) *completionError {
	if n <= r.recv.size {
		return nil
	}
	has := "has"
	switch {
	case r.qp.Type == qp.UD:
		has = "and its 40-byte GRH have"
	case !whole:
		has = "has more than"
	}
	return &completionError{cq.LocalLengthError, mlx5.VendorRecvTooSmall, errRecvTooSmall.Because(
		"the message %s %d bytes, but the receive posted to QP %v holds %d", has, n, r.qp.Number, r.recv.size)}
}

// recvCQE returns the CQE of a SEND of n bytes that ended with packet p.
func (r *Responder) recvCQE(p *roce.Packet, n int) mlx5.CQE {
	e := mlx5.CQE{Opcode: mlx5.CQERecvSend, Len: uint32(n), SrcQP: uint32(r.path.DestQP), Solicited: p.Solicited}
	if p.Opcode.Headers()&roce.HasImm != 0 {
		e.Opcode, e.Imm = mlx5.CQERecvSendImm, p.Imm
	}
	return e
}

// complete ends the held receive.
func (r *Responder) complete(e *mlx5.CQE, data []byte) {
	from := r.recv.from
	r.recv.from = nil
	e.UserIndex, e.Counter = from.UserIndex, r.recv.wqe
	r.qp.complete(from.CQ, e, data)
}

// failRecv ends the held receive with an error, which breaks any QP but a DCT.
func (r *Responder) failRecv(err *completionError) {
	r.completeWithError(err)
	if r.qp.Type != qp.DCT {
		r.qp.enterError(err.why)
	}
}

func (r *Responder) completeWithError(err *completionError) {
	q := r.qp
	q.count(diag.RespCQEError)
	if err.status == cq.LocalLengthError {
		q.count(diag.RespLocalLengthError)
	}
	r.complete(err.cqe(mlx5.CQERecvError), nil)
	q.publish(err.event(cq.Recv.String()))
}

// Forget gives up the receive that q holds from an SRQ that is being destroyed.
// The rest of its message is then refused, since it names no SRQ.
func (q *QP) Forget(srq *Receiver) {
	if q.responder.recv.from == srq {
		q.responder.recv.from = nil
	}
}
