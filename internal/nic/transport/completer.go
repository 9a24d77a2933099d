package transport

import (
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// This file is the part of a Requester that takes the responder's answers, and
// completes WQEs. Linux's Soft-RoCE calls it the completer.

var errBadResponse = &diag.Reason{Name: "bad_response"}

// Receive takes an ACK, a NAK, or the response to a READ or an atomic.
func (r *Requester) Receive(p *roce.Packet) {
	op, syndrome := p.Opcode.Operation(), p.AETH.Syndrome
	// An ACK covers its own PSN. Everything else covers only those before it.
	upTo := p.PSN
	if op == roce.Ack && syndrome.IsAck() {
		upTo = upTo.Add(1)
	}
	if !r.qp.AcceptsDoorbells() || upTo.Sub(r.unackedPSN) < 0 || upTo.Sub(r.highestPSN) > 0 {
		return // late, or meant for the QP before it was reset
	}
	switch covered := r.acknowledge(upTo); {
	case !covered:
		// The responder has gone past a READ or an atomic whose response is lost.
		r.qp.count(diag.ImpliedNakSeqErr)
		r.recoverGap()
	case r.allAcked() || r.failed(): // no request is left to answer
	case op != roce.Ack:
		r.handleResponse(r.head, p)
	case !syndrome.IsAck():
		r.handleNak(syndrome)
	}
	r.retire()
}

func (r *Requester) allAcked() bool { return r.unackedPSN == r.highestPSN }

// failed reports whether an error has ended the QP or, on a DCI with streams, the connection.
func (r *Requester) failed() bool {
	return r.qp.Attr.State == qp.Error || r.dci != nil && r.dci.state == disconnected
}

// acknowledge accepts that the responder has executed every packet before upTo.
// It reports false if it had to stop short, at a response that has not arrived.
func (r *Requester) acknowledge(upTo roce.PSN) bool {
	to := r.unackedPSN
	for w := r.head; to != upTo && !w.Opcode.Fetches(); w = w.next {
		to = w.endPSN()
		if to.Sub(upTo) > 0 {
			to = upTo
		}
	}
	if to != r.unackedPSN {
		r.progress(to)
		r.retire()
	}
	return to == upTo || r.failed()
}

// progress moves the start of the window forward.
func (r *Requester) progress(to roce.PSN) {
	r.unackedPSN = to
	if r.nextPSN.Sub(to) < 0 {
		r.nextPSN = to // an earlier transmission has got through after all
	}
	for r.readsInFlight > 0 && r.readEnds[0].Sub(to) <= 0 {
		r.readsInFlight = copy(r.readEnds[:], r.readEnds[1:r.readsInFlight])
	}
	r.recovering, r.pausedByRNR, r.rnrNaks = false, false, 0
	r.renewRetries()
	if r.unackedPSN == r.nextPSN {
		r.timer.Stop()
	} else {
		r.startTimer()
	}
	r.noteAcknowledged()
	r.scheduleIfWaiting()
}

// handleResponse places the data of the READ or atomic w. Where in its message the
// opcode puts a packet does not matter: a READ that is asked for again is
// answered from the middle, and responders differ in what they call that.
func (r *Requester) handleResponse(w *sendWQE, p *roce.Packet) {
	q := r.qp
	data, isAtomic := p.Payload, p.Opcode.Operation() == roce.AtomicAck
	if isAtomic {
		data = q.engine.DMA.Keep(appendOriginal(q.engine.word[:0], p.Original, w.AtomicSize()))
	}
	offset := p.PSN.Sub(w.firstPSN) * q.mtu()
	due := min(w.size-offset, q.mtu())
	// An atomic's result never goes in the CQE, where UCX would read it as
	// big-endian and libmlx5 as it is.
	mayUseCQE := q.ScatterSend && !isAtomic && w.packets == 1 && w.signalled()
	switch {
	case !w.Opcode.Fetches() || isAtomic != w.Opcode.IsAtomic():
		w.err = newError(cq.BadResponseError, errBadResponse.Because("PSN %d was answered with %v", p.PSN, p.Opcode))
	case len(data) != due:
		w.err = newError(cq.BadResponseError, q.explain(&r.path, ErrPathMTU.Because(
			"a response carries %d bytes where %d were due; the path MTU here is %v", len(data), due, q.Attr.PathMTU)))
	case mayUseCQE && q.fitsCQE(q.SendCQ, r.buffersOf(w), len(data), q.Scatter32Send):
		w.response = append(w.response, data...)
	default:
		if failure := q.scatter(r.buffersOf(w), offset, data, offset+due == w.size); failure != nil {
			w.err = protectionError(failure)
		}
	}
	if w.err == nil {
		r.progress(p.PSN.Add(1))
	}
}

// fatalNaks holds the status for each NAK that ends a request.
var fatalNaks = map[roce.Syndrome]cq.Status{
	roce.NakInvalidRequest:  cq.RemoteInvalidRequestError,
	roce.NakRemoteAccess:    cq.RemoteAccessError,
	roce.NakRemoteOperation: cq.RemoteOperationError,
}

func (r *Requester) handleNak(syndrome roce.Syndrome) {
	wait, isRNR := syndrome.RNR()
	status, isFatal := fatalNaks[syndrome]
	switch {
	case isRNR:
		r.pause(wait)
	case isFatal:
		r.head.err = newError(status, r.whyRefused(syndrome))
	case syndrome == roce.NakSequence:
		r.qp.count(diag.PacketSeqErr)
		r.recoverGap()
	default:
		r.head.err = newError(cq.BadResponseError, errBadResponse.Because("the responder sent %v", syndrome))
	}
}

// retire completes, in order, all the WQEs that have ended.
func (r *Requester) retire() {
	q := r.qp
	for w := r.head; w != nil; w = r.head {
		if w.err != nil && (w.started || q.Attr.State != qp.SQD) {
			r.fail(w)
			return
		}
		if !w.started {
			break
		}
		if w.endPSN().Sub(r.unackedPSN) > 0 {
			return
		}
		if w.signalled() {
			r.complete(w, &mlx5.CQE{Opcode: mlx5.CQERequest, Len: uint32(w.size)}, w.response)
		}
		r.dequeue()
	}
	if r.draining && q.Attr.NotifyDrained {
		q.raise(diag.SQDrained)
	}
	r.draining = false
}

func (r *Requester) complete(w *sendWQE, e *mlx5.CQE, data []byte) {
	e.UserIndex, e.WQEOpcode, e.Counter = r.qp.UserIndex, w.Opcode, w.Index
	r.qp.complete(r.qp.SendCQ, e, data)
}

var requesterCounters = map[cq.Status]diag.Counter{
	cq.RemoteInvalidRequestError: diag.ReqRemoteInvalidRequest,
	cq.RemoteAccessError:         diag.ReqRemoteAccessErrors,
	cq.RetryExceeded:             diag.ReqRetriesExceeded,
	cq.RNRRetryExceeded:          diag.ReqRNRRetriesExceeded,
}

// fail completes the oldest WQE with its error, and flushes the rest. An
// unreliable QP goes on receiving.
func (r *Requester) fail(w *sendWQE) {
	q, err, stream := r.qp, w.err, w.Stream
	if err.why.Reason == errStreamFailed {
		r.flushOldest()
		r.scheduleIfWaiting()
		return
	}
	q.count(diag.ReqCQEError)
	if c, ok := requesterCounters[err.status]; ok {
		q.count(c)
	}
	r.complete(w, err.cqe(mlx5.CQERequestError), nil)
	what := w.kind().String()
	if !w.Opcode.Valid() {
		what = "send WQE"
	}
	q.publish(err.event(what))
	r.dequeue()
	switch {
	case r.failStream(stream, err):
		q.Cause = err.why
	case q.Type.Reliable():
		q.enterError(err.why)
	default:
		q.Attr.State, q.Cause, r.draining = qp.SQE, err.why, false
		q.ReadDoorbellRecord()
	}
}
