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
	errInjected    = &diag.Reason{Name: "injected"}
	errUnsignalled = &diag.Reason{
		Name: "unsignalled_run",
		Fix:  "set IBV_SEND_SIGNALED at least once in every max_send_wr requests, and poll for it",
	}
)

const atomicSize = 8

// work is a send WQE between its fetch and its completion.
type work struct {
	mlx5.SendWQE
	raw  []byte // the copy that inline data points into
	size int    // of the message
	next *work

	// fault, once set, ends the work when all before it have completed.
	fault *fault

	started bool
	first   roce.PSN
	packets int // of the request, or of the response to a READ; 0 for local work

	fetched []byte // a response that will travel in the CQE
}

func (w *work) end() roce.PSN { return w.first.Add(w.packets) }

func (w *work) kind() cq.Opcode {
	if w.Opcode == mlx5.OpUMR && w.UMR.Free {
		return cq.LocalInvalidate
	}
	return cq.OpcodeOf(w.Opcode)
}

// fetch moves some of the posted WQEs to the end of the queue.
func (q *QP) fetch() *diag.Failure {
	return q.SendQueue.Fetch(q.e.wqes[:], q.enqueue)
}

func (q *QP) enqueue(index uint16, wqe []byte) {
	w := q.e.spareWork
	if w == nil {
		w = new(work)
	}
	q.e.spareWork = w.next
	w.next, w.started, w.packets, w.fetched = nil, false, 0, w.fetched[:0]
	w.raw = append(w.raw[:0], wqe...)
	q.Trace(diag.TraceSendWQE, w.raw)
	w.fault = q.check(w, index)
	w.Index = index

	if q.head == nil {
		q.head = w
	} else {
		q.tail.next = w
	}
	if q.tail = w; q.cursor == nil {
		q.cursor = w
	}
	q.queued++
}

// release takes the oldest work off the queue.
func (q *QP) release() {
	w := q.head
	if q.head = w.next; q.cursor == w {
		q.cursor = w.next
	}
	q.queued--
	w.next, w.fault, q.e.spareWork = q.e.spareWork, nil, w
}

// check decodes w and finds all that is wrong with it, short of its keys.
func (q *QP) check(w *work, index uint16) *fault {
	malformed := func(reason *diag.Reason, format string, args ...any) *fault {
		return &fault{cq.LocalQPOperationError, mlx5.VendorBadSendWQE, reason.Because(format, args...)}
	}
	switch err := w.Decode(w.raw, q.Type.Layout()); {
	case w.Opcode.Valid() && !q.Type.Carries(w.Opcode):
		return malformed(errBadOpcode, "the WQE at index %d has opcode %v, which a %v QP cannot carry", index, w.Opcode, q.Type)
	case err != nil:
		return malformed(errBadWQE, "in the WQE at index %d, %v", index, err)
	case w.Index != index:
		return malformed(errBadWQE, "in the WQE at index %d, wqe_index is %d", index, w.Index)
	case roce.QPN(w.QPN) != q.Number:
		return malformed(errBadWQE, "in the WQE at index %d, qpn is %#x", index, w.QPN)
	}

	w.size = sizeOf(w.Data)
	switch {
	case w.Opcode.IsAtomic() && w.size != atomicSize:
		return &fault{status: cq.LocalLengthError, why: errBadWQE.Because("an atomic returns %d bytes, but byte_count is %d", atomicSize, w.size)}
	case q.Type == qp.UD && w.size > q.mtu():
		return &fault{status: cq.LocalLengthError, why: errTooLong.Because("a datagram of %d bytes does not fit the port's MTU of %d", w.size, q.mtu())}
	case w.size > MaxMessage:
		return &fault{status: cq.LocalLengthError, why: errTooLong.Because("%d bytes is more than max_msg_sz, %d; a byte_count of 0 in a WQE means 2 GiB", w.size, MaxMessage)}
	case q.Attr.State != qp.RTS:
		return nil
	}
	q.noteSignal(w)
	return q.sabotage(w.kind())
}

func sizeOf(list []mlx5.Data) (n int) {
	for i := range list {
		n += int(list[i].Len)
	}
	return n
}

// noteSignal foresees an ENOMEM that the driver will return without asking the
// card: it frees a send queue's entries only when it polls a completion.
func (q *QP) noteSignal(w *work) {
	if q.unsignalled++; w.Flags&mlx5.CtrlSignaled != 0 {
		q.unsignalled = 0
	} else if q.unsignalled == q.Caps.SendWRs && q.unsignalled > 1 {
		q.publish(diag.Event{Kind: diag.Warning, What: "ibv_post_send", Outcome: "ENOMEM", Failure: errUnsignalled.Because(
			"the last %d requests were all unsignalled, and max_send_wr is %[1]d: no completion will ever free their entries", q.unsignalled)})
	}
}

func (q *QP) sabotage(op cq.Opcode) *fault {
	if q.e.Sabotage == nil {
		return nil
	}
	status := q.e.Sabotage(q, op)
	if status == cq.Success {
		return nil
	}
	return newFault(status, errInjected.Because("a fault rule asked for this status"))
}
