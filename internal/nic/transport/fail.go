package transport

import (
	"fmt"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

var errMovedToError = &diag.Reason{Name: "moved_to_error", Routine: true}

// completionError is how a work request fails, and why.
type completionError struct {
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

// newError returns an error with the vendor syndrome that is usual for its status.
func newError(status cq.Status, why *diag.Failure) *completionError {
	return &completionError{status, vendorSyndromes[status], why}
}

// protectionError returns the error for a failed access to local memory.
func protectionError(why *diag.Failure) *completionError {
	err := newError(cq.LocalProtectionError, why)
	switch why.Reason {
	case mkey.ErrRange:
		err.vendor = mlx5.VendorOutsideRegion
	case mkey.ErrAccess:
		err.vendor = mlx5.VendorNoLocalWrite
	case mkey.ErrFault:
		err.vendor = mlx5.VendorPageFault
	}
	return err
}

// recvProtectionError is protectionError for the buffers of a receive.
func recvProtectionError(why *diag.Failure) *completionError {
	err := protectionError(why)
	if err.vendor == mlx5.VendorUnknownLKey {
		err.vendor = mlx5.VendorRecvKey
	}
	return err
}

func (e *completionError) cqe(op mlx5.CQEOpcode) *mlx5.CQE {
	return &mlx5.CQE{Opcode: op, Syndrome: e.status.Syndrome(), VendorSyndrome: e.vendor}
}

func (e *completionError) event(what string) diag.Event {
	return diag.Event{
		Kind: diag.WorkFailed, What: what, Outcome: fmt.Sprintf("%v (%d)", e.status, e.status),
		Status: uint8(e.status), VendorErr: uint8(e.vendor), Failure: e.why,
	}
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

// failAsync tells the program with an asynchronous event. echo says that the failure
// is explained elsewhere too.
func (q *QP) failAsync(event diag.Async, why *diag.Failure, echo bool) {
	if !q.alive() {
		return
	}
	q.publish(diag.Event{Kind: diag.AsyncError, What: "QP", Outcome: event.String(), Failure: why, Echo: echo})
	q.raise(event)
	q.enterError(why)
}

// enterError stops the QP and flushes its queues. Replies to requests from before
// the failure are still sent.
func (q *QP) enterError(why *diag.Failure) {
	q.Attr.State, q.Cause, q.failedAt = qp.Error, why, q.engine.Timers.Now()
	q.requester.halt()
	q.responder.flush()
	if q.target != nil {
		for _, r := range q.target.responders() {
			r.flush()
		}
	}
	if q.Receiver != nil && q.Receiver.Shared {
		q.raise(diag.LastWQEReached) // the QP will take no more from its SRQ
	}
	if q.Polled && q.ownsReceiver() && q.Receiver.Queue.Shape.Entries() > 0 {
		q.startFlushPolls()
	}
}
