package transport

import (
	"slices"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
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
	PD        mkey.PD
	UserIndex uint32 // the driver's own number for the QP, which CQEs carry
	Caps      qp.Caps

	SendQueue *ring.SendQueue // nil if it has none
	SendCQ    *ring.CQ
	Receiver  *Receiver // nil if it has none
	// SRQs finds the receiver that an XRC request names, or returns nil.
	SRQs func(number uint32) *Receiver

	// Small messages, and small READs and atomics, arrive inside their CQEs.
	ScatterRecv, ScatterSend bool
	// Scatter32Recv and Scatter32Send keep that to 32 bytes, even in a CQE of 128.
	Scatter32Recv, Scatter32Send bool

	BlockOwnMulticast bool
	// Polled says that nobody calls ProcessDoorbell when a receive is posted.
	Polled bool

	// PrivilegedUMR marks the QP on which a kernel changes the keys of all protection
	// domains. It has no peer, and carries only UMRs and NOPs.
	PrivilegedUMR bool

	// DCKey is what a DCI must give to connect to a DCT.
	DCKey uint64
	// MaxFailedStreams is how many of a DCI's streams must fail for the QP to, or 0 if it has none.
	MaxFailedStreams int

	OnEvent func(diag.Async)
}

// A QP is a queue pair. It holds what its two halves share: the attributes, the
// state, and the move to the error state. Neither half knows of the other.
type QP struct {
	Config
	// Attr is as the program last set it, but for State, which the card changes too.
	Attr qp.Attr
	// Cause is why the QP, or its send queue, last failed.
	Cause *diag.Failure
	// OnFirstPacket, if set, is called once the peer has been heard from.
	OnFirstPacket func()
	// Creator is the function that made the QP, if an Observer has found that out.
	Creator string

	requester Requester
	responder Responder
	target    *target // nil unless it is a DCT

	engine *Engine
	port   *Port
	origin dma.Origin

	failedAt   time.Duration
	firstFlush bool   // the next flush is the first since the program moved the QP to ERR
	failures   uint32 // counts its moves to the error state

	client    *client
	scheduled bool      // it waits for a turn
	throttle  *throttle // nil unless CNPs have slowed it
	nextCNP   time.Duration
}

// NewQP returns a QP of port, for process pid, in the RESET state.
func (e *Engine) NewQP(port *Port, pid int, config Config) *QP {
	q := &QP{Config: config, engine: e, port: port, client: e.scheduler.join(pid)}
	q.origin = dma.Origin{Device: port.Name, Keys: port.Keys, PID: pid, QPN: config.Number}
	q.origin.OnBadSignature = q.reportSignature
	q.requester = Requester{qp: q, timer: e.Timers.New(q.requester.expire)}
	q.responder = Responder{qp: q}
	switch q.Type {
	case qp.DCI:
		q.requester.dci = q.requester.newInitiator()
	case qp.DCT:
		q.target = q.newTarget()
	}
	return q
}

// PID returns the process to which the QP's failures are explained, or 0 for the Go API.
func (q *QP) PID() int { return q.origin.PID }

// SetPID sets what PID returns.
func (q *QP) SetPID(pid int) { q.origin.PID = pid }

// Apply takes over attributes that have been checked, and moves to their state.
// mask says which have been set anew.
func (q *QP) Apply(attr *qp.Attr, mask qp.Mask) {
	q.observeMove(attr.State)
	from := q.Attr.State
	q.Attr = *attr
	if mask&qp.AttrAddress != 0 && !q.Type.IsDC() {
		path := q.connectedPath()
		q.requester.path, q.responder.path = path, path
	}
	switch to := attr.State; {
	case to == qp.Reset:
		q.Reset()
	case to == qp.Error && from != qp.Error:
		q.firstFlush = true
		q.enterError(errMovedToError.Because("its program moved it there"))
	case to == qp.RTR:
		q.responder.expectedPSN = attr.RecvPSN
		q.checkPair()
	case to == qp.RTS:
		if from == qp.RTR {
			q.requester.start(attr.SendPSN)
		}
		q.ReadDoorbellRecord()
	case to == qp.SQD && from == qp.RTS:
		q.requester.drain()
	}
}

// Close ends a QP that is being destroyed.
func (q *QP) Close() {
	q.Reset()
	q.engine.scheduler.leave(q.client)
}

// Reset abandons all work without completing it.
func (q *QP) Reset() {
	q.observeMove(qp.Reset)
	q.endThrottle()
	q.requester.reset()
	q.responder.reset()
	if q.target != nil {
		q.target.reset()
	}
	q.Attr, q.Cause, q.firstFlush = qp.Attr{}, nil, false
}

func (q *QP) ownsReceiver() bool { return q.Receiver != nil && !q.Receiver.Shared }

// AcceptsDoorbells reports whether the QP minds its doorbell. Until it does, the
// driver may still be clearing the doorbell record after a reset.
func (q *QP) AcceptsDoorbells() bool { return q.Attr.State >= qp.RTS && q.SendQueue != nil }

// ReadDoorbellRecord reads how many sends have been posted, and acts on that.
func (q *QP) ReadDoorbellRecord() {
	if !q.AcceptsDoorbells() {
		return
	}
	if failure := q.SendQueue.ReadRecord(); failure != nil {
		q.Fail(failure)
		return
	}
	q.ProcessDoorbell()
}

// ProcessDoorbell acts on a send doorbell record that has just been read, and
// flushes what has been posted to a QP that has failed.
func (q *QP) ProcessDoorbell() {
	switch q.Attr.State {
	case qp.RTS:
		q.requester.scheduleIfWaiting()
	case qp.SQE:
		q.requester.flush()
	case qp.Error:
		q.requester.flush()
		q.responder.flush()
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
	r := &q.requester
	return Progress{SendPSN: r.highestPSN, RecvPSN: q.responder.expectedPSN, Sends: r.queued, Draining: r.draining}
}

// IsAnswering reports whether q has replies to send to QP n.
func (q *QP) IsAnswering(n roce.QPN) bool {
	answers := func(r *Responder) bool { return len(r.replies) > 0 && r.path.DestQP == n }
	return answers(&q.responder) || q.target != nil && slices.ContainsFunc(q.target.replying, answers)
}

func (q *QP) mtu() int {
	if q.Type == qp.UD {
		return q.port.MTU.Bytes()
	}
	return q.Attr.PathMTU.Bytes()
}

// packetsFor returns how many packets carry n bytes.
func (q *QP) packetsFor(n int) int { return max((n+q.mtu()-1)/q.mtu(), 1) }

// complete pushes a CQE. If data is not empty, it travels inside.
func (q *QP) complete(c *ring.CQ, e *mlx5.CQE, data []byte) {
	// The card's clock ticks in nanoseconds.
	e.QPN, e.Timestamp = uint32(q.Number), uint64(q.engine.Timers.Now())
	if o := q.engine.QPObserver; o == nil || !o.Completing(q, c, *e) {
		q.Deliver(c, e, data)
	}
}

func (q *QP) count(c diag.Counter) { q.port.Counters[c]++ }

func (q *QP) raise(event diag.Async) { q.engine.AfterCommit(func() { q.OnEvent(event) }) }

func (q *QP) publish(event diag.Event) {
	event.Device, event.PID, event.QPN, event.Creator = q.port.Name, q.PID(), q.Number, q.Creator
	q.engine.Publish(event)
}

// Trace reports a step of the QP's work to those who follow it.
func (q *QP) Trace(kind diag.TraceKind, data []byte) {
	if q.engine.Traces.Active() {
		q.engine.Traces.Publish(diag.Trace{
			Time: q.engine.Timers.Now(), Kind: kind, Device: q.port.Name, PID: q.PID(), QPN: q.Number,
			Data: data, Service: q.Type.Service(),
		})
	}
}

// Device returns the name of the QP's device.
func (q *QP) Device() string { return q.port.Name }
