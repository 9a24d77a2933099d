package nic

import "github.com/rxed/rxed/internal/diag"

// An Event is the card's way to tell a driver of something that it is not polling for.
type Event struct {
	Type diag.Async
	// Number is that of the CQ, the QP, the SRQ or the port that it concerns.
	Number uint32
}

// An EventSink takes events, as an event queue (EQ) and its interrupt do on a real
// card. Whatever the card wrote before an event is visible when Raise is called.
type EventSink interface{ Raise(Event) }

// EventFunc makes a function an EventSink.
type EventFunc func(Event)

// Raise calls f.
func (f EventFunc) Raise(e Event) { f(e) }

// raise drops the event if there is no sink.
func raise(sink EventSink, event diag.Async, number uint32) {
	if sink != nil {
		sink.Raise(Event{event, number})
	}
}
