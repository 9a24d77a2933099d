package check

import (
	"fmt"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// Every posted receive and every signalled send can complete before the program next polls.
// If those are more than their CQ holds, only timing keeps it from an overrun. CQEs that
// have been written do not count: a driver may have polled them, and not said so yet.

var errCQTooSmall = &diag.Reason{
	Name: "cq_too_small",
	Fix:  "give the CQ an entry for each request that can be outstanding on its queues at once, or post fewer",
}

// completionQueue is what is kept of a CQ.
type completionQueue struct {
	*ring.CQ
	process *process
	verbs   *ibcore.CQ // nil if DEVX made it

	receivers map[*receiver]int // with how many QPs each completes here
	recvRoom  int               // how many receives they hold together
	signalled int
	nextCount time.Duration
	reported  bool

	idle idle
}

func (c *Checker) completionQueue(p *process, card *ring.CQ) *completionQueue {
	if c.cqs[card] == nil {
		c.cqs[card] = &completionQueue{CQ: card, process: p, receivers: map[*receiver]int{}}
	}
	return c.cqs[card]
}

// feed counts a QP that completes r's receives here, or with -1 one fewer.
func (cq *completionQueue) feed(r *receiver, qps int) {
	before := cq.receivers[r]
	cq.receivers[r] += qps
	if before == 0 || before+qps == 0 {
		r.cqs += qps
		cq.recvRoom += qps * r.queue.Shape.Entries()
	}
	if before+qps == 0 {
		delete(cq.receivers, r)
	}
}

func (cq *completionQueue) canOverrun() bool {
	return !cq.IgnoreOverrun && !cq.Collapsed && !cq.reported && cq.Failure == nil
}

func (cq *completionQueue) String() string {
	if cq.verbs == nil {
		return "its CQ"
	}
	return cq.verbs.String()
}

func (c *Checker) countSend(q *queuePair, w *mlx5.SendWQE) {
	if w.Flags&mlx5.CtrlSignaled == 0 {
		return
	}
	q.signalled++
	q.sendCQ.signalled++
	if q.sendCQ.signalled > q.sendCQ.Shape.Entries() || q.fetched == 0 {
		c.checkSize(q, q.sendCQ)
	}
}

func (c *Checker) countRecv(q *queuePair) {
	cq := q.recvCQ
	if !q.tookRecv || q.receiver.cqs == 1 && q.receiver.queue.Waiting()+cq.signalled > cq.Shape.Entries() {
		c.checkSize(q, cq)
	}
	q.tookRecv = true
}

func (c *Checker) countCompletion(q *queuePair, card *ring.CQ, e *mlx5.CQE) {
	if (e.Opcode == mlx5.CQERequest || e.Opcode == mlx5.CQERequestError) && q.signalled > 0 {
		q.signalled--
		q.sendCQ.signalled--
	}
	if !card.LooksFull() || card.RefreshRecord() != nil || !card.LooksFull() || card.ReadRecord() != nil {
		return
	}
	if cq := c.cqs[card]; cq != nil && card.LooksFull() && cq.canOverrun() {
		c.reportSize(q, cq, "all hold completions that were never polled, and one more is due")
	}
}

// checkSize counts what can complete to a CQ of q's. That takes a system call for each
// receive queue, so a CQ with many is counted less often.
func (c *Checker) checkSize(q *queuePair, cq *completionQueue) {
	const few, restPerQueue = 16, 100 * time.Microsecond
	if cq == nil || !cq.canOverrun() || cq.recvRoom+cq.signalled <= cq.Shape.Entries() || c.now() < cq.nextCount {
		return
	}
	if q.Attr.State == qp.Reset || q.Attr.State == qp.Error {
		return
	}
	if len(cq.receivers) > few {
		cq.nextCount = c.now() + time.Duration(len(cq.receivers))*restPerQueue
	}
	receives := 0
	for r := range cq.receivers {
		_ = r.queue.ReadRecord() // if it fails, the last count still holds
		// Who knows how an SRQ's receives will be shared out among several CQs?
		if waiting := r.queue.Waiting(); r.cqs == 1 && waiting <= r.queue.Shape.Entries() {
			receives += waiting
		}
	}
	if receives+cq.signalled > cq.Shape.Entries() {
		c.reportSize(q, cq, fmt.Sprintf(
			"%d receives and %d signalled sends are outstanding on its queues", receives, cq.signalled))
	}
}

func (c *Checker) reportSize(q *queuePair, cq *completionQueue, demand string) {
	cq.reported = true
	c.report(q, "more completions are possible than the CQ holds", errCQTooSmall.Because(
		"%s has %d entries, but %s", cq.String(), cq.Shape.Entries(), demand))
}
