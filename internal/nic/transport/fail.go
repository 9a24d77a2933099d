package transport

import (
	"fmt"
	"time"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

var errMovedToError = &diag.Reason{Name: "moved_to_error", Routine: true}

// fault is how a work request fails, and why.
type fault struct {
	status cq.Status
	vendor mlx5.VendorSyndrome
	why    *diag.Failure
}

var vendorSyndromes = map[cq.Status]mlx5.VendorSyndrome{
	cq.LocalQPOperationError:     mlx5.VendorBadSendWQE,
	cq.LocalProtectionError:      mlx5.VendorUnknownLKey,
	cq.Flushed:                   mlx5.VendorFlush,
	cq.RemoteInvalidRequestError: mlx5.VendorInvalidRequest,
	cq.RemoteAccessError:         mlx5.VendorRemoteAccess,
	cq.RemoteOperationError:      mlx5.VendorRemoteFailure,
	cq.RetryExceeded:             mlx5.VendorRetryExceeded,
	cq.RNRRetryExceeded:          mlx5.VendorRNRExceeded,
}

// newFault returns a fault with the vendor syndrome that is usual for its status.
func newFault(status cq.Status, why *diag.Failure) *fault {
	return &fault{status, vendorSyndromes[status], why}
}

// protectionFault returns the fault for a failed access to local memory.
func protectionFault(why *diag.Failure) *fault {
	f := newFault(cq.LocalProtectionError, why)
	switch why.Reason {
	case mkey.ErrRange:
		f.vendor = mlx5.VendorOutsideRegion
	case mkey.ErrAccess:
		f.vendor = mlx5.VendorNoLocalWrite
	case mkey.ErrFault:
		f.vendor = mlx5.VendorPageFault
	}
	return f
}

func (f *fault) cqe(op mlx5.CQEOpcode) *mlx5.CQE {
	return &mlx5.CQE{Opcode: op, Syndrome: f.status.Syndrome(), VendorSyndrome: f.vendor}
}

func (f *fault) event(what string) diag.Event {
	return diag.Event{
		Kind: diag.WorkFailed, What: what, Outcome: fmt.Sprintf("%v (%d)", f.status, f.status),
		Status: uint8(f.status), VendorErr: uint8(f.vendor), Failure: f.why,
	}
}

var requesterCounters = map[cq.Status]diag.Counter{
	cq.RemoteInvalidRequestError: diag.ReqRemoteInvalidRequest,
	cq.RemoteAccessError:         diag.ReqRemoteAccessErrors,
	cq.RetryExceeded:             diag.ReqRetriesExceeded,
	cq.RNRRetryExceeded:          diag.ReqRNRRetriesExceeded,
}

// failSend completes the oldest work with its fault, and flushes the rest. An
// unreliable QP goes on receiving.
func (q *QP) failSend(w *work) {
	f := w.fault
	q.count(diag.ReqCQEError)
	if c, ok := requesterCounters[f.status]; ok {
		q.count(c)
	}
	q.completeSend(w, f.cqe(mlx5.CQERequestError), nil)
	what := w.kind().String()
	if !w.Opcode.Valid() {
		what = "send WQE"
	}
	q.publish(f.event(what))
	q.release()
	if q.Type.Reliable() {
		q.enterError(f.why)
		return
	}
	q.Attr.State, q.Cause, q.draining = qp.SQE, f.why, false
	q.Ring()
}

// failRecv completes the receive that the responder holds with a fault.
func (q *QP) failRecv(f *fault) {
	q.count(diag.RespCQEError)
	if f.status == cq.LocalLengthError {
		q.count(diag.RespLocalLengthError)
	}
	q.completeRecv(f.cqe(mlx5.CQERecvError), nil)
	q.publish(f.event(cq.Recv.String()))
	q.enterError(f.why)
}

// Fail breaks the QP for a reason that no work request can carry.
func (q *QP) Fail(why *diag.Failure) { q.failAsync(diag.QPFatal, why, false) }

// FailWith breaks the QP along with something that it depends on, whose failure
// has been reported. It raises an event if raise is set.
func (q *QP) FailWith(why *diag.Failure, raise bool) {
	if raise {
		q.failAsync(diag.QPFatal, why, true)
	} else if q.alive() {
		q.enterError(why)
	}
}

func (q *QP) alive() bool { return q.Attr.State != qp.Error && q.Attr.State != qp.Reset }

func (q *QP) failAsync(event diag.Async, why *diag.Failure, echo bool) {
	if !q.alive() {
		return
	}
	q.publish(diag.Event{Kind: diag.AsyncError, What: "QP", Outcome: event.String(), Failure: why, Echo: echo})
	q.raise(event)
	q.enterError(why)
}

// enterError stops the QP and flushes its queues. Replies that it owes for
// requests before the failure are still sent.
func (q *QP) enterError(why *diag.Failure) {
	q.Attr.State, q.Cause, q.failedAt = qp.Error, why, q.e.Timers.Now()
	q.draining, q.pausedByRNR = false, false
	q.stopTimer()
	if q.SendQueue != nil && q.SendQueue.ReadRecord() == nil {
		q.flushSends()
	}
	for q.head != nil {
		q.flushOldest()
	}
	q.flushRecvs()
	if q.Receiver != nil && q.Receiver.Shared {
		q.raise(diag.LastWQEReached)
	}
	if q.Polled && q.ownsReceiver() {
		q.pollFlush()
	}
}

// pollFlush keeps flushing receives, for which no doorbell rings. A program posts
// them soon after the error if at all, so it looks less and less often.
func (q *QP) pollFlush() {
	const soonest, latest = 100 * time.Microsecond, 250 * time.Millisecond
	if q.flushTimer == nil {
		q.flushTimer = q.e.Timers.New(func() {
			q.flushRecvs()
			q.pollFlush()
		})
	}
	q.flushTimer.Reset(min(max((q.e.Timers.Now()-q.failedAt)/4, soonest), latest))
}

func (q *QP) flushCQE(op mlx5.CQEOpcode) *mlx5.CQE {
	e := &mlx5.CQE{Opcode: op, Syndrome: mlx5.SyndromeFlushed, VendorSyndrome: mlx5.VendorFlush}
	if q.firstFlush {
		e.VendorSyndrome, q.firstFlush = mlx5.VendorFirstFlush, false
	}
	return e
}

// flushSends completes every send up to the doorbell record, signalled or not.
func (q *QP) flushSends() {
	for q.head != nil || q.SendQueue != nil && q.SendQueue.Waiting() > 0 && q.fetch() == nil {
		q.flushOldest()
	}
}

func (q *QP) flushOldest() {
	q.count(diag.ReqCQEFlushError)
	q.completeSend(q.head, q.flushCQE(mlx5.CQERequestError), nil)
	q.release()
}

// flushRecvs completes the receive in progress and those in the QP's own queue.
// A queue's worth at a time is enough, and ends even if its record keeps moving.
func (q *QP) flushRecvs() {
	for n := 0; ; n++ {
		if q.recv.from == nil {
			if !q.ownsReceiver() || n > q.Receiver.Queue.Shape.Entries() {
				return
			}
			counter, wqe, _ := q.Receiver.Queue.Take()
			if wqe == nil {
				return
			}
			q.recv.from, q.recv.counter = q.Receiver, counter
		}
		q.count(diag.RespCQEFlushError)
		q.completeRecv(q.flushCQE(mlx5.CQERecvError), nil)
	}
}
