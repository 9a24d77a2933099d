package transport

import (
	"iter"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// An Observer sees the work of every QP, as no real card lets anybody do. Package
// check is one. What it is given lasts only for the call.
type Observer interface {
	// Observes reports whether q is one of those that it checks.
	Observes(q *QP) bool
	// Moving precedes each change of attributes. A QP that is destroyed moves to RESET.
	Moving(q *QP, to qp.State)
	// Rung follows a doorbell. It is given the half of a control segment that was written there.
	Rung(q *QP, ctrl mlx5.Ctrl)
	// Fetched is given each well-formed send WQE, before it counts in Progress.
	Fetched(q *QP, w *mlx5.SendWQE)
	// TookRecv is given each receive WQE that a message takes.
	TookRecv(q *QP, from *Receiver, index uint16, list []mlx5.Data)
	// Completing precedes each CQE. If it holds that back, it must call Deliver later.
	Completing(q *QP, c *ring.CQ, e mlx5.CQE) (held bool)
}

// HangAfter is how long a QP that is observed may stand still before that is a finding.
const HangAfter = 2 * time.Second

// Deliver pushes a CQE. If data is not empty, it travels inside.
func (q *QP) Deliver(c *ring.CQ, e *mlx5.CQE, data []byte) {
	if raw := c.Push(e, data); raw != nil {
		q.Trace(diag.TraceCQE, raw)
	}
}

func (q *QP) observeMove(to qp.State) {
	if o := q.engine.QPObserver; o != nil {
		o.Moving(q, to)
	}
}

// hangWarning returns what kind of event it is that the QP will hang, and how long
// RNR NAKs must last to say so.
func (q *QP) hangWarning() (diag.Kind, time.Duration) {
	if o := q.engine.QPObserver; o != nil && o.Observes(q) {
		return diag.Finding, HangAfter
	}
	return diag.Warning, warnOfRNRAfter
}

// Sends yields the send WQEs that have been posted and have not completed, oldest first.
func (q *QP) Sends() iter.Seq[*mlx5.SendWQE] {
	return func(yield func(*mlx5.SendWQE) bool) {
		for w := q.requester.head; w != nil; w = w.next {
			if !yield(&w.SendWQE) {
				return
			}
		}
		if !q.AcceptsDoorbells() {
			return
		}
		var w mlx5.SendWQE
		for raw := range q.SendQueue.Unfetched() {
			if w.Decode(raw, q.Type.Layout()) == nil && !yield(&w) {
				return
			}
		}
	}
}

// Locate returns the memory of one of the QP's own buffers, or nil if its key is bad.
func (q *QP) Locate(d *mlx5.Data) []mkey.Extent {
	request := mkey.Request{Key: d.LKey, Addr: d.Addr, Len: uint64(d.Len)}
	extents, failure := q.port.Keys.Resolve(nil, request, mkey.User{PD: q.PD, QPN: q.Number})
	if failure != nil {
		return nil
	}
	return extents
}
