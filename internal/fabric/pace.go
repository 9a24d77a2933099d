package fabric

import (
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/rxed/rxed/internal/nic"
)

// No system call comes with a doorbell, so the card must keep looking. It spins
// just after it had work, and then naps for a share of the time since one last rang.
const (
	// shortestNap is enough for a program on the card's own core to answer a CQE. With less,
	// the card uses more than its share, and the scheduler then makes it wait far longer.
	shortestNap = 18 * time.Microsecond
	// In a virtual machine, falling asleep can take most of that. So one that brings no
	// work is followed by a longer one.
	secondNap  = 32 * time.Microsecond
	napShare   = 8
	longestNap = 4 * time.Millisecond

	// A QP that has just reached RTS will post as soon as its peer is ready.
	eagerFor = 250 * time.Millisecond
	eagerNap = 100 * time.Microsecond

	// A program that has had no news since it posted is most likely waiting for some. If that
	// is to come from another host, its packet will end the nap.
	awaitingNap = 200 * time.Microsecond

	// congestedNap is the wait before packets are offered to a full link again.
	congestedNap = 50 * time.Microsecond

	forever time.Duration = math.MaxInt64
	// justYield stands for a nap that lasts until the others on the core have had a turn.
	justYield time.Duration = -1
)

// pace is what decides when the runner next looks for work.
type pace struct {
	lastBusy      time.Duration
	lastRung      time.Duration // when a doorbell last rang, or a verb was called
	commitsAtRing uint64        // the DMA engine's count at the last doorbell
	eagerUntil    time.Duration
	asleepUntil   time.Duration // 0 while it is awake
	// wakePending says that a program is active, or that the runner sleeps to let
	// a verb have the lock. The next Unlock must wake the runner.
	wakePending bool

	spinner spinner
	yielder yielder
	acks    ackDelay
}

func (p *pace) noteDoorbell(now time.Duration, commits uint64) {
	p.lastRung, p.commitsAtRing, p.eagerUntil, p.acks.answered = now, commits, 0, true
}

// napAt returns how long a doorbell may go unseen. A program often answers a peer's message
// at once, so the nap is short just after any work, even if no doorbell has rung for long.
func (p *pace) napAt(now time.Duration) time.Duration {
	idle := now - p.lastBusy
	nap := max(min((now-p.lastRung)/napShare, 3*idle), min(idle, secondNap), shortestNap)
	if now < p.eagerUntil {
		return min(nap, eagerNap)
	}
	return min(nap, longestNap)
}

// planNap returns how long the runner may sleep.
func (f *Fabric) planNap(busy bool) time.Duration {
	r, now := &f.runner, f.Timers.Now()
	if busy || r.wakePending {
		r.spinner.noteWork(now - r.lastBusy)
		r.yielder.noteWork(now-r.lastBusy, r.wakePending)
		f.tick()
		now = f.Timers.Now()
		r.lastBusy = now
		if r.wakePending {
			r.lastRung, r.wakePending = now, false
		}
	}
	until, idle := forever, now-r.lastBusy
	switch {
	case f.waiters.Load() > 0:
		// Sleep, or the waiter starves: a Go mutex lets a thread that spins take it back for a millisecond.
		until, r.wakePending = now+congestedNap, true
	case busy:
		return 0
	case f.congested():
		until = now + congestedNap
	case !slices.ContainsFunc(f.cards, (*nic.Card).HasDoorbells) && !r.acks.holding():
		// Only a packet, a timer or a verb brings work.
	case f.Clients() > runtime.NumCPU() && r.yielder.mayYield(now, idle):
		return justYield
	case r.spinner.goOn(idle):
		return 0
	case f.AwaitsOutside() && f.DMA.Commits() == r.commitsAtRing && !r.acks.holding():
		until = now + max(r.napAt(now), awaitingNap)
	default:
		until = now + r.napAt(now)
	}
	if due, ok := f.Timers.Next(); ok && !r.wakePending {
		until = min(until, due)
	}
	r.asleepUntil = until
	if until == forever {
		return forever
	}
	return max(until-now, 0)
}
