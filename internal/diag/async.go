package diag

// Async is an asynchronous event, numbered as enum ibv_event_type is.
type Async uint8

// The asynchronous events that rxed raises.
const (
	CQError         Async = 0
	QPFatal         Async = 1
	QPRequestError  Async = 2
	QPAccessError   Async = 3
	Established     Async = 4
	SQDrained       Async = 5
	DeviceFatal     Async = 8
	PortActive      Async = 9
	PortError       Async = 10
	PKeyChange      Async = 12
	SRQLimitReached Async = 15
	LastWQEReached  Async = 16
	GIDChange       Async = 18

	// Completion is the event of an armed CQ. A card raises it like the others,
	// but verbs give it a channel of its own, and no number.
	Completion Async = 0xff

	// Only a program that makes its DC targets through DEVX hears of these.
	DCTDrained     Async = 0xfe
	DCKeyViolation Async = 0xfd
)

var asyncNames = map[Async]string{
	CQError: "CQ_ERR", QPFatal: "QP_FATAL", QPRequestError: "QP_REQ_ERR", QPAccessError: "QP_ACCESS_ERR",
	Established: "COMM_EST", SQDrained: "SQ_DRAINED", DeviceFatal: "DEVICE_FATAL", PortActive: "PORT_ACTIVE",
	PortError: "PORT_ERR", PKeyChange: "PKEY_CHANGE", SRQLimitReached: "SRQ_LIMIT_REACHED",
	LastWQEReached: "QP_LAST_WQE_REACHED", GIDChange: "GID_CHANGE",
}

// String returns the name that libibverbs gives the event.
func (a Async) String() string { return "IBV_EVENT_" + asyncNames[a] }
