package transport

import (
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errBadWQE      = &diag.Reason{Name: "bad_wqe"}
	errBadOpcode   = &diag.Reason{Name: "opcode_not_carried"}
	errTooLong     = &diag.Reason{Name: "message_too_long"}
	errUnsignalled = &diag.Reason{
		Name: "unsignalled_run",
		Fix:  "set IBV_SEND_SIGNALED at least once in every max_send_wr requests, and poll for it",
	}
)

// sendWQE is the card's copy of a send WQE, between its fetch and its completion.
type sendWQE struct {
	mlx5.SendWQE
	raw  []byte // the copy that inline data points into
	size int    // of the message
	next *sendWQE

	// err, once set, ends the WQE when all before it have completed.
	err *completionError

	started  bool
	firstPSN roce.PSN
	packets  int // of the request, or of the response to a READ; 0 if it is local

	response []byte // one that will travel in the CQE
}

// endPSN returns the PSN after the WQE's last.
func (w *sendWQE) endPSN() roce.PSN { return w.firstPSN.Add(w.packets) }

func (w *sendWQE) signalled() bool { return w.Flags&mlx5.CtrlSignaled != 0 }

func (w *sendWQE) kind() cq.Opcode {
	if w.Opcode == mlx5.OpUMR {
		return w.kindOfUMR()
	}
	return cq.OpcodeOf(w.Opcode)
}

func (r *Requester) buffersOf(w *sendWQE) buffers { return buffers{w.Data, r.qp.PD, w.Index} }

// fetch copies some of the posted WQEs to the end of the requester's queue.
func (r *Requester) fetch() *diag.Failure {
	return r.qp.SendQueue.Fetch(r.qp.engine.wqes[:], r.enqueue)
}

func (r *Requester) enqueue(index uint16, wqe []byte) {
	e := r.qp.engine
	w := e.spareWQE
	if w == nil {
		w = new(sendWQE)
	}
	e.spareWQE = w.next
	w.next, w.started, w.packets, w.response = nil, false, 0, w.response[:0]
	w.raw = append(w.raw[:0], wqe...)
	r.qp.Trace(diag.TraceSendWQE, w.raw)
	w.err = r.check(w, index)
	w.Index = index
	if e.QPObserver != nil && w.err == nil {
		e.QPObserver.Fetched(r.qp, &w.SendWQE)
	}

	if r.head == nil {
		r.head = w
	} else {
		r.tail.next = w
	}
	r.tail = w
	if r.cursor == nil {
		r.cursor = w
	}
	r.queued++
}

// dequeue forgets the oldest WQE.
func (r *Requester) dequeue() {
	w, e := r.head, r.qp.engine
	r.head = w.next
	if r.cursor == w {
		r.cursor = w.next
	}
	r.queued--
	w.next, w.err = e.spareWQE, nil
	e.spareWQE = w
}

// check decodes w and finds all that is wrong with it, short of its keys.
func (r *Requester) check(w *sendWQE, index uint16) *completionError {
	q := r.qp
	if why := r.decode(w, index); why != nil {
		return newError(cq.LocalQPOperationError, why)
	}
	w.size = sizeOf(w.Data)
	if why := r.checkSize(w); why != nil {
		return newError(cq.LocalLengthError, why)
	}
	if q.Attr.State != qp.RTS {
		return nil // it is fetched only to be flushed, or waits in SQD
	}
	r.noteSignal(w)
	return q.injectedError(w.kind())
}

func (r *Requester) decode(w *sendWQE, index uint16) *diag.Failure {
	q := r.qp
	switch err := w.Decode(w.raw, q.Type.Layout()); {
	case w.Opcode.Valid() && !q.Type.Carries(w.Opcode):
		return errBadOpcode.Because(
			"the WQE at index %d has opcode %v, which a %v QP cannot carry", index, w.Opcode, q.Type)
	case q.PrivilegedUMR && w.Opcode != mlx5.OpUMR && w.Opcode != mlx5.OpNop:
		return errBadOpcode.Because("the WQE at index %d has opcode %v, which a UMR QP cannot carry", index, w.Opcode)
	case err != nil:
		return errBadWQE.Because("in the WQE at index %d, %v", index, err)
	case w.Index != index:
		return errBadWQE.Because("in the WQE at index %d, wqe_index is %d", index, w.Index)
	case roce.QPN(w.QPN) != q.Number:
		return errBadWQE.Because("in the WQE at index %d, qpn is %#x", index, w.QPN)
	}
	return nil
}

func (r *Requester) checkSize(w *sendWQE) *diag.Failure {
	switch q := r.qp; {
	case w.Opcode.IsAtomic() && w.size != w.AtomicSize():
		return errBadWQE.Because("an atomic returns %d bytes, but byte_count is %d", w.AtomicSize(), w.size)
	case q.Type == qp.UD && w.size > q.mtu():
		return errTooLong.Because("a datagram of %d bytes does not fit the port's MTU of %d", w.size, q.mtu())
	case w.size > MaxMessage:
		return errTooLong.Because(
			"%d bytes is more than max_msg_sz, %d; a byte_count of 0 in a WQE means 2 GiB", w.size, MaxMessage)
	}
	return nil
}

// noteSignal foresees an ENOMEM that the driver will return without asking the
// card: it frees a send queue's entries only when it polls a completion.
func (r *Requester) noteSignal(w *sendWQE) {
	if w.signalled() {
		r.unsignalled = 0
		return
	}
	r.unsignalled++
	if r.unsignalled == r.qp.Caps.SendWRs && r.unsignalled > 1 {
		why := errUnsignalled.Because("the last %d requests were all unsignalled, and max_send_wr is %[1]d: "+
			"no completion will ever free their entries", r.unsignalled)
		kind, _ := r.qp.hangWarning()
		r.qp.publish(diag.Event{Kind: kind, What: "ibv_post_send", Outcome: "ENOMEM", Failure: why})
	}
}

// injectedError returns the error that a fault rule gives a work request, or nil.
func (q *QP) injectedError(op cq.Opcode) *completionError {
	if q.engine.InjectStatus == nil {
		return nil
	}
	status, why := q.engine.InjectStatus(q, op)
	if status == cq.Success {
		return nil
	}
	return newError(status, why)
}
