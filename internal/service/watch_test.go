package service

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/internal/diag"
)

func TestOnlyChangedCountersAreDescribed(t *testing.T) {
	before, now := make([]snapshot, 2), make([]snapshot, 2)
	before[1].counters[diag.XmitPackets], now[1].counters[diag.XmitPackets] = 3, 3
	now[1].counters[diag.RcvPackets], now[1].counters[diag.OutOfBuffer] = 5, 7

	whole := describe(now, nil)[1]
	assert.Equal(t, int(diag.NumCounters), len(whole.Counters)+len(whole.HWCounters))

	changed := describe(now, before)
	assert.Empty(t, changed[0].Counters)
	assert.Equal(t, map[string]uint64{"port_rcv_packets": 5}, changed[1].Counters)
	assert.Equal(t, map[string]uint64{"out_of_buffer": 7}, changed[1].HWCounters)
}

func TestCountersLagOnlyOnASlowProcessor(t *testing.T) {
	var cost updateCost
	after := func(n int, took time.Duration) time.Duration {
		for range n {
			cost.note(took)
		}
		return cost.lag()
	}
	assert.Zero(t, after(20, 50*time.Microsecond))
	assert.Zero(t, after(4, time.Second), "a few updates were preempted")
	assert.Equal(t, 100*time.Millisecond, after(9, 500*time.Microsecond))
	assert.Equal(t, 250*time.Millisecond, after(9, time.Second))
	assert.Zero(t, after(5, 50*time.Microsecond))
}
