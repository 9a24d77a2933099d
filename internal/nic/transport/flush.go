package transport

import (
	"slices"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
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
	r.timer.Stop()
	r.leaveWindow()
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

// No doorbell rings for a receive, so the card must look for those that are posted to a
// QP that has failed. A program posts them soon after the error if at all. So the QP moves
// down through tiers, each polled half as often as the last, and stays in the lowest.
const (
	flushTiers     = 12
	firstFlushPoll = 100 * time.Microsecond
	pollsInTier    = 4
)

// flushTier is the QPs whose receive queues are polled together.
type flushTier struct {
	qps   []failedQP
	timer *timer.Timer
}

type failedQP struct {
	*QP
	failure uint32 // which of its failures this entry is for
	polls   int
}

func (q *QP) startFlushPolls() {
	q.failures++
	q.engine.addToFlushTier(0, failedQP{QP: q, failure: q.failures})
}

func (e *Engine) addToFlushTier(n int, q failedQP) {
	tier := &e.flushPolls[n]
	if tier.timer == nil {
		tier.timer = e.Timers.New(func() { e.pollFlushTier(n) })
	}
	tier.qps = append(tier.qps, q)
	if !tier.timer.Running() {
		tier.timer.Reset(firstFlushPoll << n)
	}
}

func (e *Engine) pollFlushTier(n int) {
	tier := &e.flushPolls[n]
	qps := slices.DeleteFunc(tier.qps, func(q failedQP) bool {
		return q.Attr.State != qp.Error || q.failure != q.failures
	})
	tier.qps = qps[:0]
	for _, q := range qps {
		q.Receiver.Queue.WantRecord()
	}
	_, err := e.DMA.Fill()
	for _, q := range qps {
		if queue := q.Receiver.Queue; err != nil || queue.AcceptRecord() == nil && queue.Waiting() > 0 {
			q.responder.flush()
		}
		q.polls++
		if q.polls == pollsInTier && n+1 < flushTiers {
			q.polls = 0
			e.addToFlushTier(n+1, q)
		} else {
			e.addToFlushTier(n, q)
		}
	}
	clear(qps[len(tier.qps):])
}
