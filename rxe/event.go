package rxe

import (
	"context"

	"github.com/rxed/rxed/internal/diag"
)

// EventType is a kind of asynchronous event, numbered as enum ibv_event_type is.
type EventType uint8

// The asynchronous events.
const (
	CQError         = EventType(diag.CQError)
	QPFatal         = EventType(diag.QPFatal)
	QPRequestError  = EventType(diag.QPRequestError)
	QPAccessError   = EventType(diag.QPAccessError)
	Established     = EventType(diag.Established)
	SQDrained       = EventType(diag.SQDrained)
	DeviceFatal     = EventType(diag.DeviceFatal)
	PortActive      = EventType(diag.PortActive)
	PortError       = EventType(diag.PortError)
	PKeyChange      = EventType(diag.PKeyChange)
	SRQLimitReached = EventType(diag.SRQLimitReached)
	LastWQEReached  = EventType(diag.LastWQEReached)
	GIDChange       = EventType(diag.GIDChange)
)

// String returns the name that libibverbs gives the event.
func (t EventType) String() string { return diag.Async(t).String() }

// Event is something that happened outside any work request.
type Event struct {
	Type EventType
	// At most one of these is set: an event with none is of the port or the device.
	QP  *QP
	CQ  *CQ
	SRQ *SRQ
	// Err says why, for an event that is a failure.
	Err error
	// Missed counts the events just before this one that nobody read in time.
	Missed int
}

// NextEvent waits for the device's next asynchronous event. The latest 1024 are
// kept. Once the device has failed or closed and all are read, it returns why.
func (d *Device) NextEvent(ctx context.Context) (Event, error) {
	event, missed, err := d.events.take(ctx, d.fabric)
	event.Missed = missed
	return event, err
}
