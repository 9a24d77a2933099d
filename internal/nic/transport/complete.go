package transport

import (
	"encoding/binary"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errBadResponse = &diag.Reason{Name: "bad_response"}

// handleResponse is the completer: it takes what the responder sends back.
func (q *QP) handleResponse(p *roce.Packet) {
	op, syndrome := p.Opcode.Operation(), p.AETH.Syndrome
	// An ACK covers its own PSN. Everything else covers only those before it.
	upTo := p.PSN
	if op == roce.Ack && syndrome.IsAck() {
		upTo = upTo.Add(1)
	}
	if !q.Listening() || upTo.Sub(q.unacked) < 0 || upTo.Sub(q.highest) > 0 {
		return // late, or not meant for this incarnation of the QP
	}
	switch covered := q.acknowledge(upTo); {
	case !covered:
		// The responder has gone past a READ or an atomic whose response is lost.
		q.count(diag.ImpliedNakSeqErr)
		q.recoverGap()
	case q.unacked == q.highest || q.Attr.State == qp.Error:
	case op != roce.Ack:
		q.takeResponse(q.head, p)
	case !syndrome.IsAck():
		q.takeNak(syndrome)
	}
	q.retire()
}

// acknowledge accepts that the responder has executed every packet before upTo.
// It reports false if it had to stop short, at a response that has not arrived.
func (q *QP) acknowledge(upTo roce.PSN) bool {
	to := q.unacked
	for w := q.head; to != upTo && !w.Opcode.Fetches(); w = w.next {
		if to = w.end(); to.Sub(upTo) > 0 {
			to = upTo
		}
	}
	if to != q.unacked {
		q.progress(to)
		q.retire()
	}
	return to == upTo || q.Attr.State == qp.Error
}

// progress moves the start of the window forward.
func (q *QP) progress(to roce.PSN) {
	q.unacked = to
	if q.next.Sub(to) < 0 {
		q.next = to // an earlier transmission has got through after all
	}
	for q.nFetching > 0 && q.fetching[0].Sub(to) <= 0 {
		q.nFetching = copy(q.fetching[:], q.fetching[1:q.nFetching])
	}
	q.recovering, q.pausedByRNR, q.rnrNaks = false, false, 0
	q.renewRetries()
	if q.unacked == q.next {
		q.stopTimer()
	} else {
		q.startTimer()
	}
	if q.cursor != nil || q.SendQueue.Waiting() > 0 {
		q.wake()
	}
}

// takeResponse places the data of the READ or atomic w. Where in its message the
// opcode puts a packet does not matter: a READ that is asked for again is
// answered from the middle, and responders differ in what they call that.
func (q *QP) takeResponse(w *work, p *roce.Packet) {
	data, isAtomic := p.Payload, p.Opcode.Operation() == roce.AtomicAck
	if isAtomic {
		// Like a ConnectX on any host, the card delivers the operand as it lay in memory.
		data = q.e.Writer.Writes.Keep(binary.NativeEndian.AppendUint64(q.e.word[:0], p.Original))
	}
	offset := p.PSN.Sub(w.first) * q.mtu()
	switch want := min(w.size-offset, q.mtu()); {
	case !w.Opcode.Fetches() || isAtomic != w.Opcode.IsAtomic():
		w.fault = newFault(cq.BadResponseError, errBadResponse.Because("PSN %d was answered with %v", p.PSN, p.Opcode))
	case len(data) != want:
		w.fault = newFault(cq.BadResponseError, errMTU.Because(
			"a response carries %d bytes where %d were due; the path MTU here is %v%s", len(data), want, q.Attr.PathMTU, q.peerMTU()))
	// An atomic's result never goes in the CQE, where UCX would read it as
	// big-endian and libmlx5 as it is.
	case q.ScatterSend && !isAtomic && w.packets == 1 && w.Flags&mlx5.CtrlSignaled != 0 && q.fitsCQE(q.SendCQ, w.Data, q.PD, data):
		w.fetched = append(w.fetched, data...)
	default:
		if failure := q.scatter(w.Data, q.PD, offset, data, offset+want == w.size); failure != nil {
			w.fault = protectionFault(failure)
		}
	}
	if w.fault == nil {
		q.progress(p.PSN.Add(1))
	}
}

func (q *QP) takeNak(syndrome roce.Syndrome) {
	if wait, ok := syndrome.RNR(); ok {
		q.pause(wait)
		return
	}
	switch syndrome {
	case roce.NakSequence:
		q.count(diag.PacketSeqErr)
		q.recoverGap()
	case roce.NakInvalidRequest:
		q.head.fault = newFault(cq.RemoteInvalidRequestError, q.whyRefused(syndrome))
	case roce.NakRemoteAccess:
		q.head.fault = newFault(cq.RemoteAccessError, q.whyRefused(syndrome))
	case roce.NakRemoteOperation:
		q.head.fault = newFault(cq.RemoteOperationError, q.whyRefused(syndrome))
	default:
		q.head.fault = newFault(cq.BadResponseError, errBadResponse.Because("the responder sent %v", syndrome))
	}
}

// retire completes, in order, all the work that has ended.
func (q *QP) retire() {
	for w := q.head; w != nil; w = q.head {
		if w.fault != nil && (w.started || q.Attr.State != qp.SQD) {
			q.failSend(w)
			return
		}
		if !w.started {
			break
		}
		if w.end().Sub(q.unacked) > 0 {
			return
		}
		if w.Flags&mlx5.CtrlSignaled != 0 {
			q.completeSend(w, &mlx5.CQE{Opcode: mlx5.CQERequest, Len: uint32(w.size)}, w.fetched)
		}
		q.release()
	}
	if q.draining {
		if q.draining = false; q.Attr.NotifyDrained {
			q.raise(diag.SQDrained)
		}
	}
}

func (q *QP) completeSend(w *work, e *mlx5.CQE, data []byte) {
	e.UserIndex, e.WQEOpcode, e.Counter = q.UserIndex, w.Opcode, w.Index
	q.complete(q.SendCQ, e, data)
}

// completeRecv ends the receive that the responder holds.
func (q *QP) completeRecv(e *mlx5.CQE, data []byte) {
	r := q.recv.from
	e.UserIndex, e.Counter, q.recv.from = r.UserIndex, q.recv.counter, nil
	q.complete(r.CQ, e, data)
}

func (q *QP) complete(c *ring.CQ, e *mlx5.CQE, data []byte) {
	// The card's clock ticks in nanoseconds.
	e.QPN, e.Timestamp = uint32(q.Number), uint64(q.e.Timers.Now())
	if raw := c.Push(e, data); raw != nil {
		q.Trace(diag.TraceCQE, raw)
	}
}
