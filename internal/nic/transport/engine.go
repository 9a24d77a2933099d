// Package transport is the InfiniBand transport layer: it turns WQEs into
// packets, packets into memory writes and replies, and both into CQEs.
//
// Nothing here owns a goroutine, a socket or a clock. Its owner holds one lock,
// hands it packets and doorbells, and takes packets out.
package transport

import (
	"time"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// Engine is what all the QPs of a fabric share.
type Engine struct {
	Timers timer.Queue
	Writer ring.Writer
	Out    Outbox
	Events diag.Feed[diag.Event]
	Traces diag.Feed[diag.Trace]

	// TimeScale stretches every timeout.
	TimeScale float64
	// Window is how many bytes may be on their way to peers outside the fabric,
	// or 0 for any number.
	Window int
	// Sabotage, if set, sees each work request before it is executed, and may
	// return the status with which it fails instead.
	Sabotage func(q *QP, op cq.Opcode) cq.Status

	ready, lastReady *QP   // those with packets to send, in turn
	acking           []*QP // those that owe an ACK or a NAK
	outside          int   // how many have requests in flight outside the fabric
	round            uint64
	later            []func()

	spareWork *work
	packet    roce.Packet // being built
	wqes      [16 * mlx5.MaxSendWQE]byte
	word      [atomicSize]byte
}

// Scale applies the TimeScale to a timeout.
func (e *Engine) Scale(d time.Duration) time.Duration { return time.Duration(float64(d) * e.TimeScale) }

// Later runs do once all that has been written so far is visible. Asynchronous
// events wait for the CQEs before them in this way.
func (e *Engine) Later(do func()) { e.later = append(e.later, do) }

// Commit makes all writes visible and raises the events that follow them.
func (e *Engine) Commit() {
	for e.Writer.Commit(); len(e.later) > 0; e.Writer.Commit() {
		due := e.later
		e.later = nil
		for _, do := range due {
			do()
		}
	}
}

// Busy reports whether Transmit has work to do.
func (e *Engine) Busy() bool { return e.ready != nil || len(e.acking) > 0 }

// Transmit fills Out. Acknowledgements always go, so that no peer times out
// behind bulk data; then QPs take turns until Out is full.
func (e *Engine) Transmit() {
	e.round++
	e.Out.abandoned = 0
	for _, q := range e.acking {
		q.listedAck = false
		q.sendAck()
	}
	clear(e.acking)
	e.acking = e.acking[:0]

	for e.ready != nil && !e.Out.full() {
		q := e.ready
		e.ready, q.nextReady, q.listedReady = q.nextReady, nil, false
		moreReplies := q.sendReplies()
		if moreRequests := q.sendRequests(); moreRequests || moreReplies {
			q.wake()
		}
	}
}

// wake gives q a turn to transmit.
func (q *QP) wake() {
	if q.listedReady {
		return
	}
	if q.listedReady = true; q.e.ready == nil {
		q.e.ready = q
	} else {
		q.e.lastReady.nextReady = q
	}
	q.e.lastReady = q
}

// Publish reports an event that has just happened.
func (e *Engine) Publish(event diag.Event) {
	event.Time = e.Timers.Now()
	e.Events.Publish(event)
}
