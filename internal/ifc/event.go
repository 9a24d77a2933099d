package ifc

// EventType says what an event queue entry (EQE) reports.
type EventType uint8

// The events.
const (
	EventCompletion          EventType = 0x00
	EventPathMigrated        EventType = 0x01
	EventEstablished         EventType = 0x02
	EventSQDrained           EventType = 0x03
	EventCQError             EventType = 0x04
	EventQPFatal             EventType = 0x05
	EventPathMigrationFailed EventType = 0x07
	EventInternalError       EventType = 0x08
	EventPortChange          EventType = 0x09
	EventCommand             EventType = 0x0a
	EventPageRequest         EventType = 0x0b
	EventPageFault           EventType = 0x0c
	EventVportChange         EventType = 0x0d
	EventInvalidRequest      EventType = 0x10
	EventAccessError         EventType = 0x11
	EventSRQFatal            EventType = 0x12
	EventLastWQE             EventType = 0x13
	EventSRQLimit            EventType = 0x14
	EventXRQError            EventType = 0x18
	EventDCTDrained          EventType = 0x1c
	EventDCTKeyViolation     EventType = 0x1d
	EventObjectChange        EventType = 0x27
)

var eventNames = map[EventType]string{
	EventCompletion:          "COMP",
	EventPathMigrated:        "PATH_MIG",
	EventEstablished:         "COMM_EST",
	EventSQDrained:           "SQ_DRAINED",
	EventCQError:             "CQ_ERROR",
	EventQPFatal:             "WQ_CATAS_ERROR",
	EventPathMigrationFailed: "PATH_MIG_FAILED",
	EventInternalError:       "INTERNAL_ERROR",
	EventPortChange:          "PORT_CHANGE",
	EventCommand:             "CMD",
	EventPageRequest:         "PAGE_REQUEST",
	EventPageFault:           "PAGE_FAULT",
	EventVportChange:         "NIC_VPORT_CHANGE",
	EventInvalidRequest:      "WQ_INVAL_REQ_ERROR",
	EventAccessError:         "WQ_ACCESS_ERROR",
	EventSRQFatal:            "SRQ_CATAS_ERROR",
	EventLastWQE:             "SRQ_LAST_WQE",
	EventSRQLimit:            "SRQ_RQ_LIMIT",
	EventXRQError:            "XRQ_ERROR",
	EventDCTDrained:          "DCT_DRAINED",
	EventDCTKeyViolation:     "DCT_KEY_VIOLATION",
	EventObjectChange:        "OBJECT_CHANGE",
}

// String returns the name that device.h gives t, without its prefix.
func (t EventType) String() string { return nameOf(eventNames, t, "event") }

// EQE is an event queue entry. Its type decides which of the fields from byte 32 count.
var EQE = define[struct {
	Struct `ifc:"mlx5_eqe,0x200" from:"device.h"`

	Type       Field `ifc:"type,0x8,8"`
	SubType    Field `ifc:"sub_type,0x18,8"`
	Slots      Field `ifc:"data.cmd.vector,0x100,32"`      // EventCommand: a bit for each finished command
	ErrorCQN   Field `ifc:"data.cq_err.cqn,0x100,32"`      // EventCQError
	Port       Field `ifc:"data.port.port,0x140,4"`        // EventPortChange
	CQSyndrome Field `ifc:"data.cq_err.syndrome,0x158,8"`  // EventCQError
	QueueType  Field `ifc:"data.qp_srq.type,0x1a0,8"`      // events of QPs, SQs and RQs
	Number     Field `ifc:"data.qp_srq.qp_srq_n,0x1c8,24"` // of the QP, SRQ, DCT or, for a completion, CQ
	Owner      Field `ifc:"owner,0x1ff,1"`                 // 0 on the ring's first lap; it flips on each
}]()

// Values of the fields of an EQE.
const (
	PortDown   = 1 // MLX5_PORT_CHANGE_SUBTYPE_DOWN
	PortActive = 4 // MLX5_PORT_CHANGE_SUBTYPE_ACTIVE

	CQOverrun         = 1 // MLX5_CQ_ERROR_SYNDROME_CQ_OVERRUN
	CQAccessViolation = 2 // MLX5_CQ_ERROR_SYNDROME_CQ_ACCESS_VIOLATION_ERROR

	QueueQP  = 0 // MLX5_EVENT_QUEUE_TYPE_QP
	QueueRQ  = 1 // MLX5_EVENT_QUEUE_TYPE_RQ
	QueueSQ  = 2 // MLX5_EVENT_QUEUE_TYPE_SQ
	QueueDCT = 6 // MLX5_EVENT_QUEUE_TYPE_DCT
)
