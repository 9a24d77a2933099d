package nic

import (
	"errors"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/transport"
)

// step does a bounded amount of all that the card does, and reports whether it
// found anything to do.
func (f *Fabric) step() (busy bool) {
	f.stepping = true
	f.Commit()
	busy = f.receive()
	busy = f.scanRegisters() || busy
	busy = f.fireTimers() || busy
	f.Transmit()
	if packets := f.Out.Packets(); len(packets) > 0 {
		sent := f.link.Send(packets)
		f.Out.Taken(sent)
		busy = busy || sent > 0
	}
	f.Commit()
	f.noteCounters()
	f.stepping = false
	return busy || f.Busy() && !f.congested()
}

func (f *Fabric) congested() bool { return len(f.Out.Packets()) > 0 }

// fireTimers first reads what has arrived: on a busy machine, the answer that a
// timer waits for is often queued already.
func (f *Fabric) fireTimers() bool {
	const maxBatches = 64
	if due, ok := f.Timers.Next(); !ok || due > f.Timers.Now() {
		return false
	}
	for n := 0; n < maxBatches && !f.Isolated() && f.receive(); n++ {
		continue
	}
	return f.Timers.Fire()
}

// Settle does what a card would have done by now: it takes posted work as far as
// a short request and its answer go. Within a step it does nothing.
func (f *Fabric) Settle() {
	const thereAndBack = 3
	for n := 0; n < thereAndBack && !f.stepping && !f.runner.closed; n++ {
		if !f.step() {
			return
		}
		f.runner.stirred = true
	}
}

func (f *Fabric) reportLost(s mem.Span, err error) {
	if !errors.Is(err, mem.ErrGone) {
		f.Publish(diag.Event{
			Kind: diag.Warning, What: "a write to registered memory was lost",
			Failure: transport.ErrUnpinned.Because("the %d bytes at %#x are %v", len(s.Data), s.Addr, err),
		})
	}
}
