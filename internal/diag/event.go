package diag

import (
	"time"

	"github.com/rxed/rxed/roce"
)

// Kind says how a failure showed itself.
type Kind string

// The kinds of event.
const (
	VerbRefused  Kind = "verb"       // a verb or an rdma_cm call returned an errno
	WorkFailed   Kind = "completion" // a work request completed with an error other than a flush
	AsyncError   Kind = "async"      // a QP, a CQ or a device broke outside any work request
	PacketDrop   Kind = "drop"       // a packet was discarded
	ConnectError Kind = "cm"         // a connection was rejected or timed out
	Warning      Kind = "warning"    // nothing has failed yet, but it will
	Finding      Kind = "finding"    // a check has found a bug
)

// Event is a failure and whom it concerns.
type Event struct {
	Time   time.Duration // since the fabric started
	Kind   Kind
	Device string
	PID    int      // 0 for the Go API, or where no process is concerned
	QPN    roce.QPN // 0 where no QP is concerned
	// Creator is the function that made the QP, where a check has learned that.
	Creator string

	// What is the thing that failed: "ibv_modify_qp", "RDMA WRITE", "receive".
	What string
	// Outcome is what the program sees: "remote access error (10)", "EINVAL".
	Outcome string
	// Status and VendorErr are those of the work completion, for WorkFailed.
	Status, VendorErr uint8

	Failure *Failure

	// Echo marks the responder's side of a failure whose requester is on the same
	// fabric, and has an event of its own that tells all of it.
	Echo bool
}

// A Trace is one step of normal work, for those who follow a device closely.
type Trace struct {
	Time   time.Duration
	Kind   TraceKind
	Device string
	PID    int
	QPN    roce.QPN
	Verb   string // for TraceVerb and TraceResult
	Detail string // the verb's arguments, or its result
	// Data is the raw WQE, CQE or IP packet. It lasts only for the call.
	Data []byte
	// Service is that of the QP, which decides the layout of a send WQE.
	Service roce.Service
}

// TraceKind says what a Trace holds.
type TraceKind string

// The kinds of trace.
const (
	TraceVerb     TraceKind = "verb"
	TraceResult   TraceKind = "result"
	TraceSendWQE  TraceKind = "send_wqe"
	TraceRecvWQE  TraceKind = "recv_wqe"
	TraceCQE      TraceKind = "cqe"
	TraceSent     TraceKind = "sent"
	TraceReceived TraceKind = "received"
)
