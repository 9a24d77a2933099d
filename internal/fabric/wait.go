package fabric

import (
	"context"
	"time"
)

// Await returns once ready can be received from, or with the context's error.
// ready is either buffered, or only ever closed.
// On a virtual clock the waiter runs the card, and time jumps to the next timer
// whenever there is nothing else to do. The caller must not hold the lock.
func (f *Fabric) Await(ctx context.Context, ready <-chan struct{}) error {
	for {
		var changed <-chan struct{}
		if f.virtual {
			changed = f.runUntil(ctx, ready)
		}
		select {
		case <-ready:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		}
	}
}

// runUntil runs a virtual fabric for a while. It returns a channel that is closed
// when there may be more to run.
func (f *Fabric) runUntil(ctx context.Context, ready <-chan struct{}) <-chan struct{} {
	const stepsPerTurn = 256 // then others may have the lock
	r := &f.runner
	f.mu.Lock()
	defer f.mu.Unlock()
	for range stepsPerTurn {
		if len(ready) > 0 || cap(ready) == 0 && isClosed(ready) || ctx.Err() != nil {
			return nil
		}
		if r.closed || !f.advance() {
			if r.changed == nil {
				r.changed = make(chan struct{})
			}
			return r.changed
		}
	}
	again := make(chan struct{})
	close(again)
	return again
}

// isClosed is for channels on which nothing is ever sent.
func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// advance takes one step, or else moves a virtual clock to its next timer. It
// reports false if nothing will ever happen again.
func (f *Fabric) advance() bool {
	if f.step(false) {
		return true
	}
	due, ok := f.Timers.Next()
	f.Timers.Advance(due)
	return ok
}

// Sleep lets d pass on the fabric's clock, unless the fabric closes first. The caller
// must not hold the lock.
func (f *Fabric) Sleep(ctx context.Context, d time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(f.lifetime, func() { cancel(context.Cause(f.lifetime)) })()
	over := make(chan struct{})
	f.Lock()
	t := f.Timers.After(d, func() { close(over) })
	f.Unlock()
	err := f.Await(ctx, over)
	f.Lock()
	t.Stop()
	f.Unlock()
	return err
}
