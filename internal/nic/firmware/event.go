package firmware

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
)

// An Event is what an event queue entry (EQE) says of one object.
type Event struct {
	Type   ifc.EventType
	Number uint32
	// Queue is ifc.QueueQP or the like, for the types that several kinds of queue have.
	Queue uint8
	// Syndrome is ifc.CQOverrun or the like, for ifc.EventCQError.
	Syndrome uint8
}

var eventTypes = map[diag.Async]ifc.EventType{
	diag.Completion:      ifc.EventCompletion,
	diag.CQError:         ifc.EventCQError,
	diag.QPFatal:         ifc.EventQPFatal,
	diag.QPRequestError:  ifc.EventInvalidRequest,
	diag.QPAccessError:   ifc.EventAccessError,
	diag.Established:     ifc.EventEstablished,
	diag.SQDrained:       ifc.EventSQDrained,
	diag.SRQLimitReached: ifc.EventSRQLimit,
	diag.LastWQEReached:  ifc.EventLastWQE,
	diag.DCTDrained:      ifc.EventDCTDrained,
	diag.DCKeyViolation:  ifc.EventDCTKeyViolation,
}

// EQE returns the entry, with an owner bit of 0.
func (e Event) EQE() []byte {
	eqe := make([]byte, ifc.EQE.Size)
	ifc.EQE.Type.Set(eqe, uint64(e.Type))
	if e.Type == ifc.EventCQError {
		ifc.EQE.ErrorCQN.Set(eqe, uint64(e.Number))
		ifc.EQE.CQSyndrome.Set(eqe, uint64(e.Syndrome))
	} else {
		ifc.EQE.QueueType.Set(eqe, uint64(e.Queue))
		ifc.EQE.Number.Set(eqe, uint64(e.Number))
	}
	return eqe
}

// sinkFor returns the sink for the events of one kind of queue.
func sinkFor(raise func(Event), queue uint8) nic.EventSink {
	return nic.EventFunc(func(e nic.Event) {
		if t, ok := eventTypes[e.Type]; ok {
			raise(Event{Type: t, Number: e.Number, Queue: queue})
		}
	})
}
