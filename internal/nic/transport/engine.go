// Package transport is the InfiniBand transport layer, as chapter 9 of the
// specification defines it and a ConnectX runs it.
//
// A queue pair (QP) has two halves. Its Requester turns the work queue entries (WQEs)
// of the send queue into packets, each with a packet sequence number (PSN), and sends
// them again until they are acknowledged. Its Responder takes a peer's packets in the
// order of their PSNs, carries them out in memory, and answers. Both report to the
// program with completion queue entries (CQEs).
//
// Nothing here owns a goroutine, a socket or a clock. The fabric holds one lock,
// hands in packets and doorbells, and takes packets out.
//
// Start with Requester.Transmit, then Responder.Receive, then Requester.Receive.
package transport

import (
	"time"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// Engine is what all the QPs of a fabric share.
type Engine struct {
	Timers timer.Queue
	DMA    dma.Engine
	Writer *ring.Writer
	Out    Outbox
	Events diag.Feed[diag.Event]
	Traces diag.Feed[diag.Trace]

	// TimeScale stretches every timeout.
	TimeScale float64
	// Window is the most bytes that may be on their way to one host outside the fabric,
	// or 0 for any number.
	Window int
	// Diagnoser, if set, improves the explanations.
	Diagnoser Diagnoser
	// InjectStatus, if set, sees each work request before it is executed, and may
	// return the status with which it fails instead, and why.
	InjectStatus func(q *QP, op cq.Opcode) (cq.Status, *diag.Failure)
	// QPObserver, if set, sees what the QPs do.
	QPObserver Observer

	network         Network
	scheduler       scheduler
	acking          []*Responder // those with an ACK or a NAK to send
	round           uint64       // counts the calls of Transmit
	hosts           map[roce.GID]*remoteHost
	inFlightOutside int // the sum over hosts
	flushPolls      [flushTiers]flushTier
	afterCommit     []func()
	lastCookie      uint32 // of a DCI's connection

	// Scratch space, so that a packet costs no allocation.
	spareWQE *sendWQE
	packet   roce.Packet
	access   dma.Access
	wqes     [16 * mlx5.MaxSendWQE]byte
	word     [atomicSize]byte
}

// Network is the two things that rxed must know, and a card need not.
type Network interface {
	// IsOutside reports whether packets for gid leave the fabric. They then meet
	// a socket's buffer and a peer that may be waiting for a processor.
	IsOutside(gid roce.GID) bool

	// IsAnswering reports whether the QP at the end of a path is on the fabric,
	// and still has replies to send to QP n.
	IsAnswering(path Path, n roce.QPN) bool
}

// NewEngine returns an engine whose timeouts run at their true speed.
func NewEngine(network Network) *Engine {
	e := &Engine{TimeScale: 1, network: network, hosts: map[roce.GID]*remoteHost{}}
	e.scheduler.clients = map[int]*client{}
	e.Writer, e.Out.dma = ring.NewWriter(&e.DMA), &e.DMA
	e.DMA.OnLostWrite = func(by *dma.Origin, why *diag.Failure) {
		e.Publish(diag.Event{
			Kind: diag.Warning, Device: by.Device, PID: by.PID, QPN: by.QPN,
			What: "a write to registered memory was lost", Failure: why,
		})
	}
	return e
}

// Scale applies the TimeScale to a timeout.
func (e *Engine) Scale(d time.Duration) time.Duration { return time.Duration(float64(d) * e.TimeScale) }

// AfterCommit runs do once all that has been written so far is visible. Asynchronous
// events wait for the CQEs before them in this way.
func (e *Engine) AfterCommit(do func()) { e.afterCommit = append(e.afterCommit, do) }

// Commit makes all writes visible and raises the events that follow them.
func (e *Engine) Commit() {
	e.Writer.Commit()
	for len(e.afterCommit) > 0 {
		due := e.afterCommit
		e.afterCommit = nil
		for _, do := range due {
			do()
		}
		e.Writer.Commit()
	}
}

// Publish reports an event that has just happened.
func (e *Engine) Publish(event diag.Event) {
	event.Time = e.Timers.Now()
	e.Events.Publish(event)
}
