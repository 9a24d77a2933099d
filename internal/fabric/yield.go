package fabric

import "time"

const (
	// yieldFor is how long after its last work the card yields, and does not yet nap.
	yieldFor = 300 * time.Microsecond
	// yieldAfter is how many steps with work show that the programs are polling.
	yieldAfter = 32
	// A yield that takes this long has met a program that keeps the core.
	slowYield = 500 * time.Microsecond
	// Each moment lost in that way is paid for with so many in which the card does not yield.
	yieldPenalty = 32
	// yieldCredit is how much of that can be paid in advance.
	yieldCredit = 500 * time.Millisecond
)

// A yielder decides whether the card gives its core away with sched_yield. An MPI with more
// ranks than cores yields whenever it polls in vain. The card can then take its turn among the
// ranks, which costs a tenth of the timer of a nap. But a program that does not yield keeps
// the core for milliseconds, so the card limits the share of its time that it loses so.
type yielder struct {
	streak int // steps with work since the last pause or verb
	paidAt time.Duration
}

// noteWork takes how long the card had been idle before it found work. Programs that
// pause or call verbs are computing or setting up, and do not yield.
func (y *yielder) noteWork(idle time.Duration, verb bool) {
	y.streak++
	if verb || idle > yieldFor {
		y.streak = 0
	}
}

func (y *yielder) mayYield(now, idle time.Duration) bool {
	return idle < yieldFor && y.streak >= yieldAfter && y.paidAt <= now
}

func (y *yielder) noteYield(began, ended time.Duration) {
	if took := ended - began; took >= slowYield {
		y.paidAt = max(y.paidAt, ended-yieldCredit) + yieldPenalty*took
	}
}
