package transport

import (
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
)

// A QP in the error state executes nothing. It gives every WQE back, signalled or
// not, with a CQE that says "flushed", so that the program can free the buffers.

func (q *QP) flushCQE(op mlx5.CQEOpcode) *mlx5.CQE {
	e := &mlx5.CQE{Opcode: op, Syndrome: mlx5.SyndromeFlushed, VendorSyndrome: mlx5.VendorFlush}
	if q.firstFlush {
		e.VendorSyndrome, q.firstFlush = mlx5.VendorFirstFlush, false
	}
	return e
}

// halt stops the requester as its QP enters the error state.
func (r *Requester) halt() {
	r.draining, r.pausedByRNR = false, false
	r.stopTimer()
	r.disconnect()
	if queue := r.qp.SendQueue; queue != nil && queue.ReadRecord() == nil {
		r.flush()
	}
	for r.head != nil {
		r.flushOldest()
	}
}

// flush completes every send up to the doorbell record.
func (r *Requester) flush() {
	queue := r.qp.SendQueue
	for r.head != nil || queue != nil && queue.Waiting() > 0 && r.fetch() == nil {
		r.flushOldest()
	}
}

func (r *Requester) flushOldest() {
	r.qp.count(diag.ReqCQEFlushError)
	r.complete(r.head, r.qp.flushCQE(mlx5.CQERequestError), nil)
	r.dequeue()
}

// flush completes the receive in progress and those in the QP's own queue.
// A queue's worth at a time is enough, and ends even if its record keeps moving.
func (r *Responder) flush() {
	q := r.qp
	for n := 0; ; n++ {
		if r.recv.from == nil {
			if !q.ownsReceiver() || n > q.Receiver.Queue.Shape.Entries() {
				return
			}
			index, wqe, _ := q.Receiver.Queue.Take()
			if wqe == nil {
				return
			}
			r.recv.from, r.recv.wqe = q.Receiver, index
		}
		q.count(diag.RespCQEFlushError)
		r.complete(q.flushCQE(mlx5.CQERecvError), nil)
	}
}

// pollFlush keeps flushing receives, for which no doorbell rings. A program posts
// them soon after the error if at all, so it looks less and less often.
func (q *QP) pollFlush() {
	const soonest, latest = 100 * time.Microsecond, 250 * time.Millisecond
	if q.flushTimer == nil {
		q.flushTimer = q.engine.Timers.New(func() {
			q.responder.flush()
			q.pollFlush()
		})
	}
	q.flushTimer.Reset(min(max((q.engine.Timers.Now()-q.failedAt)/4, soonest), latest))
}
