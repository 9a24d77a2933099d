package ucma

import (
	"errors"
	"syscall"
	"time"

	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/timer"
)

// Some programs poll a CQ and a channel in turn, and destroy the QP at DISCONNECTED. A
// completion that came since they last polled the CQ is then lost. On Linux that takes a peer
// that sends and disconnects within the microsecond of one call. But a call to rxed can wait
// milliseconds for a processor. So such a program gets DISCONNECTED only from a call that
// began after it: the event is withheld until the call that may be under way has ended.

const (
	// pollsInVain is how many calls in a row must find no event, to show that a program polls.
	pollsInVain = 3
	// longestWithheld is for a program that has stopped polling, and sleeps on the descriptor.
	longestWithheld = 250 * time.Millisecond
)

type polling struct {
	inVain   int // it stays at pollsInVain once it is there
	withheld *timer.Timer
}

// noteCall takes the outcome of a call for an event.
func (p *polling) noteCall(err error) {
	switch {
	case p.inVain == pollsInVain:
	case errors.Is(err, syscall.EAGAIN):
		p.inVain++
	default:
		p.inVain = 0
	}
}

// withholds reports whether the event that has just been queued must wait to be announced.
func (c *channel) withholds(e *event) bool {
	if c.inVain < pollsInVain || e.Type != cma.Disconnected {
		return false
	}
	if c.events.Len() == 1 {
		c.withheld = c.core.Timers.After(longestWithheld, c.announce)
		c.wake() // a thread that blocks takes it at once
	}
	return c.withheld != nil
}

func (p *polling) stopWithholding() {
	if p.withheld != nil {
		p.withheld.Stop()
		p.withheld = nil
	}
}
