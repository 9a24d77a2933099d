package check

import (
	"fmt"
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// Many programs deregister their buffers first and destroy their QPs next, with receives
// still posted. That is harmless. So a WQE whose region has gone is only noted, and becomes
// a finding when its QP does more work.

var errDeregistered = &diag.Reason{
	Name: "deregistered_in_use",
	Fix:  "wait for the request's completion first; to take back receives, move the QP to ERR and poll the flushes",
}

// An orphan is a posted WQE whose region has been deregistered.
type orphan struct {
	wqe string
	buffer
}

func (c *Checker) findOrphans(mr *ibcore.MR) {
	key := mr.Key()
	receives := map[*ring.RecvQueue]*orphan{} // an SRQ is read only once
	for _, q := range c.qps {
		if q.Device() != mr.Context().Device.Name || q.PID() != mr.Context().PID || q.Attr.State == qp.Error {
			continue
		}
		if q.orphan == nil && q.PD == mr.PD.Number {
			q.orphan = q.orphanedSend(key)
		}
		if q.orphan != nil || q.receiver == nil || q.Receiver.PD != mr.PD.Number {
			continue
		}
		if _, known := receives[q.receiver.queue]; !known {
			receives[q.receiver.queue] = orphanedRecv(q.receiver.queue, key)
		}
		q.orphan = receives[q.receiver.queue]
	}
}

func find(list []mlx5.Data, key uint32) (buffer, bool) {
	i := slices.IndexFunc(list, func(d mlx5.Data) bool { return d.Inline == nil && d.LKey == key })
	if i < 0 {
		return buffer{}, false
	}
	return bufferOf(&list[i]), true
}

func (q *queuePair) orphanedSend(key uint32) *orphan {
	for w := range q.Sends() {
		if b, ok := find(w.Data, key); ok {
			return &orphan{requestOf(w).String(), b}
		}
	}
	// One whose CQE is held back is outstanding too, for all that the program knows.
	h := &q.process.hold
	for _, b := range q.process.buffers.copies {
		if b.lkey == key && h.q == q && b.isCoveredBy(q, h.cqes[len(h.cqes)-1].Counter) {
			return &orphan{b.request.String(), buffer{b.span, key}}
		}
	}
	return nil
}

func orphanedRecv(queue *ring.RecvQueue, key uint32) *orphan {
	var list []mlx5.Data
	for index, segments := range queue.Untaken() {
		list, _ = mlx5.DecodeRecv(list[:0], segments) // the card refuses a bad one when it takes it
		if b, ok := find(list, key); ok {
			return &orphan{fmt.Sprintf("the receive of WQE %d", index), b}
		}
	}
	return nil
}

// goesOn is called for each WQE that q starts.
func (c *Checker) goesOn(q *queuePair) {
	if o := q.orphan; o != nil {
		q.orphan = nil
		c.report(q, "a region was deregistered under a posted request", errDeregistered.Because(
			"lkey %#x was deregistered while %s still had %v under it, and the QP has gone on working with %s",
			o.lkey, o.wqe, o.span, c.peerOf(q)))
	}
}
