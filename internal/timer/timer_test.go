package timer_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/timer"
)

func TestTiesFireInTheOrderOfStarting(t *testing.T) {
	var q timer.Queue
	var fired []int
	for i := range 5 {
		q.After(time.Second, func() { fired = append(fired, i) })
	}
	q.Advance(time.Second)
	assert.True(t, q.Fire())
	assert.Equal(t, []int{0, 1, 2, 3, 4}, fired)
}

func TestATimerThatRestartsItselfCannotSpin(t *testing.T) {
	var q timer.Queue
	var again *timer.Timer
	runs := 0
	again = q.After(0, func() { runs++; again.Reset(0) })
	q.Advance(time.Hour)
	q.Fire()
	assert.Equal(t, 1, runs)
}

func TestAgainstAListOfDeadlines(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q timer.Queue
	timers, due := make([]*timer.Timer, 32), map[int]time.Duration{}
	for i := range timers {
		timers[i] = q.New(func() {
			require.Contains(t, due, i)
			for _, other := range due {
				require.LessOrEqual(t, due[i], min(other, q.Now()))
			}
			delete(due, i)
		})
	}
	for range 20000 {
		i, d := random.IntN(len(timers)), time.Duration(1+random.IntN(100))
		switch random.IntN(4) {
		case 0:
			timers[i].Stop()
			delete(due, i)
		case 1:
			q.Advance(q.Now() + d/4)
			q.Fire()
			for j, at := range due {
				require.True(t, at > q.Now() && timers[j].Running())
			}
		default:
			timers[i].Reset(d)
			due[i] = q.Now() + d
		}
	}
}
