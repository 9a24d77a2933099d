package fabric

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// exchange has a program answer after a delay, and returns how long the card spun and
// whether it saw the answer without a nap.
func (s *spinner) exchange(delay time.Duration) (spun time.Duration, seen bool) {
	for spun < delay && s.goOn(spun) {
		spun += 100 * time.Nanosecond
	}
	s.noteWork(delay)
	return spun, spun >= delay
}

func TestTheCardSpinsOnlyWhileThatPays(t *testing.T) {
	const rounds, soon, never = 1000, 4 * time.Microsecond, time.Second
	var s spinner
	for range 2 {
		seen := 0
		for range rounds {
			if _, ok := s.exchange(soon); ok {
				seen++
			}
		}
		assert.GreaterOrEqual(t, seen, rounds-probeEvery-1, "a program on another core")

		var wasted time.Duration
		for range rounds {
			spun, _ := s.exchange(never)
			wasted += spun
		}
		assert.Less(t, wasted, rounds*longestSpin/10, "a program on the card's own core")
	}
}

func busyYielder() *yielder {
	y := new(yielder)
	for range yieldAfter {
		y.noteWork(time.Microsecond, false)
	}
	return y
}

func TestTheCardYieldsOnlyAmidSteadyTraffic(t *testing.T) {
	assert.True(t, busyYielder().mayYield(0, 0))
	assert.False(t, busyYielder().mayYield(0, yieldFor))

	afterVerb, afterPause := busyYielder(), busyYielder()
	afterVerb.noteWork(0, true)
	afterPause.noteWork(2*yieldFor, false)
	assert.False(t, afterVerb.mayYield(0, 0))
	assert.False(t, afterPause.mayYield(0, 0))
}

func TestProgramsThatKeepTheCoreCostTheCardLittle(t *testing.T) {
	const span = 10 * time.Second
	for _, slice := range []time.Duration{slowYield, time.Millisecond, 4 * time.Millisecond} {
		y := busyYielder()
		var lost time.Duration
		for now := time.Hour; now < time.Hour+span; now += shortestNap {
			if y.mayYield(now, 0) {
				y.noteYield(now, now+slice)
				now, lost = now+slice, lost+slice
			}
		}
		assert.Positive(t, lost)
		assert.Less(t, lost, span/25, slice)
	}
}

func TestAcksWaitOnlyWhileProgramsAnswer(t *testing.T) {
	var p pace
	assert.False(t, p.acks.holds(1, true), "no program has posted")

	p.noteDoorbell(2, 0)
	assert.True(t, p.acks.holds(3, true))
	assert.False(t, p.acks.holds(4, false), "the answer has come")

	assert.True(t, p.acks.holds(5, true))
	assert.True(t, p.acks.holds(4+longestAckDelay, true), "more ACKs do not start the wait afresh")
	assert.False(t, p.acks.holds(5+longestAckDelay, true))
	assert.False(t, p.acks.holds(time.Second, true), "the last wait was in vain")
}
