package check

import (
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// A post is three writes: the WQE to the ring, the count to the doorbell record, and the
// start of the WQE to the doorbell. If one is missing, a card does nothing and says nothing.
// The doorbell is shared memory, while fork copies the ring and the record. So of a forked
// child's post, only the doorbell arrives.

var (
	errNoDoorbell = &diag.Reason{
		Name: "doorbell_not_rung",
		Fix:  "after the doorbell record, write the first 8 bytes of the last WQE to the QP's BlueFlame register",
	}
	errNotCounted = &diag.Reason{
		Name: "wqe_not_counted",
		Fix:  "before the doorbell, store the count of 64-byte blocks, big-endian, in dbrec[MLX5_SND_DBR], word 1",
	}
	errForked = &diag.Reason{
		Name: "posted_by_forked_child",
		Fix:  "create queues in the process that uses them; a daemon must fork before it opens the device",
	}
)

const forkedPost = "a forked child posted to its parent's QP"

// unrung is a count in a doorbell record that no doorbell has announced.
type unrung struct {
	known uint16 // the count that the card has read
	since time.Duration
	is    bool
}

func (c *Checker) checkUnrung(q *queuePair) {
	if q.Attr.State != qp.RTS || q.SendQueue == nil || !q.Polled {
		return
	}
	record, ok := q.SendQueue.PeekRecord()
	_, known := q.SendQueue.Counters()
	switch {
	case !ok || record.SendBlocks() == known:
		q.unrung.is = false
	case !q.unrung.is || q.unrung.known != known:
		q.unrung = unrung{known, c.now(), true}
	case c.now()-q.unrung.since >= transport.HangAfter:
		c.report(q, "a request was posted, and no doorbell has rung", errNoDoorbell.Because(
			"the send doorbell record has gone from %d to %d, but for %v "+
				"no doorbell has told the card to read WQE %[1]d",
			known, record.SendBlocks(), transport.HangAfter))
	}
}

func (c observer) Rung(card *transport.QP, ctrl mlx5.Ctrl) {
	q := c.qps[card]
	if q == nil || !q.Polled {
		return
	}
	if q.Attr.State == qp.Error && q.Cause.Reason == dma.ErrProcessGone {
		c.suspectDaemon(q, ctrl)
		return
	}
	_, known := q.SendQueue.Counters()
	if q.Attr.State != qp.RTS || int16(ctrl.Index-known) < 0 {
		return
	}
	record, readable := q.SendQueue.PeekRecord()
	inRing, _ := q.SendQueue.PeekCtrl(ctrl.Index)
	switch {
	case !readable || int16(ctrl.Index-record.SendBlocks()) < 0:
	case inRing.Index != ctrl.Index || inRing.QPN != ctrl.QPN || inRing.Opcode != ctrl.Opcode:
		c.report(q, forkedPost, errForked.Because(
			"a doorbell announced the %v of WQE %d, which is not in the ring of pid %d: a child's copy of that "+
				"is its own, and the card never sees it", ctrl.Opcode, ctrl.Index, q.PID()))
	default:
		c.report(q, "a doorbell rang for a request that is not counted", errNotCounted.Because(
			"the %v of WQE %d is in the ring, but the doorbell record's send count is %d, where %d is due; "+
				"its receive count is %d", ctrl.Opcode, ctrl.Index, record.SendBlocks(),
			ctrl.Index+uint16(ctrl.Blocks()), record.Recvs()))
	}
}

// suspectDaemon follows a doorbell for a QP whose process has ended. That may have been
// its own last post. But then the QP goes at once, unless a child keeps the device open.
func (c *Checker) suspectDaemon(q *queuePair, ctrl mlx5.Ctrl) {
	if q.suspect {
		return
	}
	q.suspect = true
	c.core.Timers.After(transport.HangAfter, func() {
		if c.qps[q.QP] == q {
			c.report(q, forkedPost, errForked.Because(
				"a doorbell announced the %v of WQE %d after pid %d, in whose memory the queues are, had ended",
				ctrl.Opcode, ctrl.Index, q.PID()))
		}
	})
}
