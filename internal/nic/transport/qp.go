package transport

import (
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// MaxMessage is the size of the longest message.
const MaxMessage = 1 << 30

// MaxDepth is how many READs and atomics a QP can have in flight, and can serve.
const MaxDepth = 16

// Config is what is fixed when a QP is created.
type Config struct {
	Number    roce.QPN
	Type      qp.Type
	PID       int
	PD        mkey.PD
	UserIndex uint32
	Caps      qp.Caps

	SendQueue *ring.SendQueue // nil if it has none
	SendCQ    *ring.CQ
	Receiver  *Receiver
	// SRQs finds the receiver that an XRC request names, or returns nil.
	SRQs func(number uint32) *Receiver

	// Small messages, and small READs and atomics, arrive inside their CQEs.
	ScatterRecv, ScatterSend bool
	BlockOwnMulticast        bool
	// Polled says that nobody calls Doorbell when a receive is posted.
	Polled bool

	OnEvent func(diag.Async)
}

// QP is the transport state of one queue pair.
type QP struct {
	Config
	// Attr is as the program last set it, but for State, which the card changes too.
	Attr qp.Attr
	// Cause is why the QP, or its send queue, last failed.
	Cause *diag.Failure
	// OnFirstPacket, if set, is called once the peer has been heard from.
	OnFirstPacket func()

	e    *Engine
	port *Port

	route     roce.Route
	isOutside bool // the peer is not on this fabric
	failedAt  time.Duration

	requester
	responder

	firstFlush bool
	flushTimer *timer.Timer

	nextReady              *QP
	listedReady, listedAck bool
}

// NewQP returns a QP of port in the RESET state.
func (e *Engine) NewQP(port *Port, config Config) *QP {
	q := &QP{Config: config, e: e, port: port}
	q.timer = e.Timers.New(q.expire)
	return q
}

// Apply takes over attributes that have been checked, and moves to their state.
// mask says which have been set anew.
func (q *QP) Apply(attr *qp.Attr, mask qp.Mask) {
	from := q.Attr.State
	q.Attr = *attr
	if mask&qp.AttrAddress != 0 {
		a := &attr.Address
		src, _ := q.port.Source(a.GIDIndex, a.GID)
		q.route = routeTo(a, src, a.SourcePort(q.Number, attr.DestQP))
		peer, absent := q.port.Peer(a.GID, attr.DestQP)
		q.isOutside = peer == nil && absent == nil
	}
	switch to := attr.State; {
	case to == qp.Reset:
		q.Reset()
	case to == qp.Error && from != qp.Error:
		q.firstFlush = true
		q.enterError(errMovedToError.Because("its program moved it there"))
	case to == qp.RTR:
		q.expected = attr.RecvPSN
		q.compareMTUs()
	case to == qp.RTS:
		if from == qp.RTR {
			q.unacked, q.next, q.highest = attr.SendPSN, attr.SendPSN, attr.SendPSN
			q.renewRetries()
		}
		q.Ring()
	case to == qp.SQD && from == qp.RTS:
		q.draining = true
		q.retire()
	}
}

// defaultHopLimit stands in for 0, which many programs leave in their GRH.
const defaultHopLimit = 64

func routeTo(a *qp.Address, src roce.GID, srcPort uint16) roce.Route {
	r := roce.Route{Src: src, Dst: a.GID, TrafficClass: a.TrafficClass, HopLimit: a.HopLimit, FlowLabel: a.FlowLabel, SrcPort: srcPort}
	if r.HopLimit == 0 {
		r.HopLimit = defaultHopLimit
	}
	return r
}

// Reset abandons all work without completing it, as destroying the QP does too.
func (q *QP) Reset() {
	q.stopTimer()
	if q.flushTimer != nil {
		q.flushTimer.Stop()
	}
	for q.head != nil {
		q.release()
	}
	q.requester, q.responder = requester{timer: q.timer}, responder{}
	q.Attr, q.Cause, q.firstFlush = qp.Attr{}, nil, false
	if q.SendQueue != nil {
		q.SendQueue.Reset()
	}
	if q.ownsReceiver() {
		q.Receiver.Queue.Reset()
	}
}

func (q *QP) ownsReceiver() bool { return q.Receiver != nil && !q.Receiver.Shared }

// Listening reports whether the QP minds its doorbell. Until it does, the driver
// may still be clearing the doorbell record after a reset.
func (q *QP) Listening() bool { return q.Attr.State >= qp.RTS && q.SendQueue != nil }

// Ring reads the send doorbell record and acts on it.
func (q *QP) Ring() {
	if !q.Listening() {
		return
	}
	if failure := q.SendQueue.ReadRecord(); failure != nil {
		q.Fail(failure)
		return
	}
	q.Doorbell()
}

// Doorbell acts on a send doorbell record that has just been read, and flushes
// what has been posted to a QP that has failed.
func (q *QP) Doorbell() {
	switch q.Attr.State {
	case qp.RTS:
		if q.cursor != nil || q.SendQueue.Waiting() > 0 {
			q.wake()
		}
	case qp.SQE:
		q.flushSends()
	case qp.Error:
		q.flushSends()
		q.flushRecvs()
	}
}

// Progress is where a QP's queues and sequence numbers stand.
type Progress struct {
	SendPSN, RecvPSN roce.PSN
	Sends            int // fetched and not yet completed
	Draining         bool
}

// Progress returns where the QP stands.
func (q *QP) Progress() Progress {
	return Progress{SendPSN: q.highest, RecvPSN: q.expected, Sends: q.queued, Draining: q.draining}
}

func (q *QP) user() mkey.User { return mkey.User{PD: q.PD, QPN: q.Number} }

func (q *QP) mtu() int {
	if q.Type == qp.UD {
		return q.port.MTU.Bytes()
	}
	return q.Attr.PathMTU.Bytes()
}

// packetsFor returns how many packets carry n bytes.
func (q *QP) packetsFor(n int) int { return max((n+q.mtu()-1)/q.mtu(), 1) }

func (q *QP) count(c diag.Counter) { q.port.Counters[c]++ }

func (q *QP) raise(event diag.Async) { q.e.Later(func() { q.OnEvent(event) }) }

func (q *QP) publish(event diag.Event) {
	event.Device, event.PID, event.QPN = q.port.Name, q.PID, q.Number
	q.e.Publish(event)
}

// Trace reports a step of the QP's work to those who follow it.
func (q *QP) Trace(kind diag.TraceKind, data []byte) {
	if q.e.Traces.Active() {
		q.e.Traces.Publish(diag.Trace{
			Time: q.e.Timers.Now(), Kind: kind, Device: q.port.Name, PID: q.PID, QPN: q.Number,
			Data: data, Service: q.Type.Service(),
		})
	}
}

// Device returns the name of the QP's device.
func (q *QP) Device() string { return q.port.Name }
