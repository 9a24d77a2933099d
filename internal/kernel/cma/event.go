package cma

import (
	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/qp"
)

// EventType is numbered as enum rdma_cm_event_type is.
type EventType uint32

// The events that rxed raises.
const (
	AddrResolved    EventType = 0
	AddrError       EventType = 1
	RouteResolved   EventType = 2
	ConnectRequest  EventType = 4
	ConnectResponse EventType = 5 // which Establish answers
	Unreachable     EventType = 7
	Rejected        EventType = 8
	Established     EventType = 9
	Disconnected    EventType = 10
	DeviceRemoval   EventType = 11
	MulticastJoin   EventType = 12
	TimeWaitExit    EventType = 15
)

// Event is something that has happened to an ID.
type Event struct {
	Type EventType
	// Status is 0, a negative errno, a cm.RejectReason or a cm.SIDRStatus.
	Status int32
	// Params is what the peer said of itself.
	Params cm.Params
	// Address is the way to a datagram service or a multicast group.
	Address qp.Address
	// Request is the new ID of a ConnectRequest. It counts against the listener's
	// backlog, and goes with the listener, until it is claimed.
	Request *ID
	// Failure explains an event that is bad news.
	Failure *diag.Failure
}

// failure returns an event whose status is the errno of why.
func failure(t EventType, why *diag.Failure) Event {
	return Event{Type: t, Status: -int32(why.Reason.Errno), Failure: why}
}
