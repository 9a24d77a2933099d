package transport

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

const socketWindow = 1 << 20

// bottleneck joins hosts through one queue that all their packets share, on a virtual clock.
type bottleneck struct {
	t      *testing.T
	hosts  []*testHost
	bitsPS float64
	// lose and mark, if set, say what the queue does with a packet that would wait so long.
	lose, mark func(wait time.Duration) bool

	now, freeAt time.Duration
	queue       []arrival
	dataPackets int
}

type arrival struct {
	*roce.Packet
	at time.Duration
}

func newBottleneck(t *testing.T, hosts int, bitsPS float64) *bottleneck {
	b := &bottleneck{t: t, bitsPS: bitsPS}
	for n := range hosts {
		b.hosts = append(b.hosts, newTestHost(t, n, socketWindow))
	}
	return b
}

// connect returns a new QP of host from, whose peer is at host 0.
func (b *bottleneck) connect(from int) *testQP {
	peer := b.hosts[0].newQP(qp.RC, 0, gidOf(from), func(a *qp.Attr) {
		a.DestQP = roce.QPN(0x100 + len(b.hosts[from].qps))
	})
	return b.hosts[from].newQP(qp.RC, 0, gidOf(0), func(a *qp.Attr) { a.DestQP = peer.Number })
}

func (b *bottleneck) send(p *roce.Packet) {
	const headers, latency = 80, 20 * time.Microsecond
	if len(p.Payload) == testMTU {
		b.dataPackets++
	}
	wait := max(b.freeAt-b.now, 0)
	if b.lose != nil && b.lose(wait) {
		return
	}
	if b.mark != nil && b.mark(wait) && p.ECN() != roce.NotECT {
		p.SetECN(roce.CongestionExperienced)
	}
	b.freeAt = b.now + wait + time.Duration(float64(len(p.Payload)+headers)*8/b.bitsPS*1e9)
	b.queue = append(b.queue, arrival{p, b.freeAt + latency})
}

// run goes on until so many requests have completed, and returns their statuses.
func (b *bottleneck) run(requests int) (statuses []cq.Status) {
	const tick = 50 * time.Microsecond
	for ; len(statuses) < requests; b.now += tick {
		require.Less(b.t, b.now, time.Minute, "only %d of %d requests complete", len(statuses), requests)
		for _, h := range b.hosts {
			h.Timers.Advance(b.now)
		}
		for ; len(b.queue) > 0 && b.queue[0].at <= b.now; b.queue = b.queue[1:] {
			b.hosts[b.queue[0].Dst[15]].receive(b.queue[0].Packet)
		}
		for _, h := range b.hosts {
			h.Timers.Fire()
			for _, p := range h.transmit() {
				b.send(p)
			}
			statuses = append(statuses, h.completions()...)
		}
	}
	return statuses
}

func TestASlowLinkIsNotFlooded(t *testing.T) {
	for name, c := range map[string]struct {
		op               mlx5.Opcode
		hosts, qps, size int
		bitsPS           float64
		buffer           time.Duration // beyond which the queue drops; 0 for no limit
	}{
		"512 QPs READ":          {mlx5.OpRead, 1, 512, 64 << 10, 1e9, 0},
		"one QP READs":          {mlx5.OpRead, 1, 1, 4 << 20, 100e6, 0},
		"32 QPs WRITE":          {mlx5.OpWrite, 1, 32, 256 << 10, 100e6, 0},
		"32 hosts WRITE to one": {mlx5.OpWrite, 32, 1, 256 << 10, 100e6, 0},
		"a short queue":         {mlx5.OpWrite, 1, 8, 1 << 20, 100e6, 5 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBottleneck(t, 1+c.hosts, c.bitsPS)
			b.lose = func(wait time.Duration) bool { return c.buffer != 0 && wait > c.buffer }
			requests := c.hosts * c.qps
			for n := range requests {
				q := b.connect(1 + n%c.hosts)
				q.post(q.host.request(c.op, c.size))
			}
			assert.Equal(t, make([]cq.Status, requests), b.run(requests))
			sent := float64(b.dataPackets) / float64(requests*c.size/testMTU)
			used := float64(requests*c.size) * 8 / c.bitsPS / b.now.Seconds()
			t.Logf("%.2f times the packets needed; payloads use %.0f%% of the link", sent, 100*used)
			assert.LessOrEqual(t, sent, 1.3)
			assert.Greater(t, used, 0.6)
		})
	}
}

func TestTheWindowSurvivesLossAndDeadPeers(t *testing.T) {
	for seed := range uint64(10) {
		b, random := newBottleneck(t, 2, 1e9), rand.New(rand.NewPCG(seed, 0))
		b.lose = func(time.Duration) bool { return random.IntN(50) == 0 }
		const live, dead, each = 8, 40, 4
		for n := range live + dead {
			q := b.connect(1)
			if n < dead {
				b.hosts[0].qps[q.Attr.DestQP].Reset()
			}
			for range each {
				q.post(q.host.request([]mlx5.Opcode{mlx5.OpWrite, mlx5.OpRead}[random.IntN(2)], 1+random.IntN(64<<10)))
			}
		}
		statuses := b.run((live + dead) * each)
		slices.Sort(statuses)
		assert.Equal(t, make([]cq.Status, live*each), statuses[:live*each], "seed %d", seed)
		host := b.hosts[1].hosts[gidOf(0)]
		assert.Zero(t, host.inFlight+host.waiting.Len(), "seed %d", seed)
		assert.False(t, b.hosts[1].AwaitsOutside(), "seed %d", seed)
	}
}

func TestTheOutboxKnowsWhenItHasOnlyAcksForOtherHosts(t *testing.T) {
	for _, window := range []int{0, socketWindow} {
		h, outside := newTestHost(t, 1, window), window > 0
		q := h.newQP(qp.RC, 0, gidOf(0))
		q.postRecv(8)
		h.receive(q.packetOf(data(roce.SendOnly, 0, 8)))
		h.Transmit()
		require.Len(t, h.Out.Packets(), 1)
		assert.Equal(t, outside, h.Out.HasOnlyOutsideAcks())
		assert.False(t, h.AwaitsOutside())

		q.post(h.request(mlx5.OpWrite, 8))
		h.Transmit()
		assert.False(t, h.Out.HasOnlyOutsideAcks())
		assert.Equal(t, outside, h.AwaitsOutside())
	}
}

func TestMarksKeepTheQueueShort(t *testing.T) {
	longest := func(marks bool) (wait time.Duration) {
		b := newBottleneck(t, 2, 1e9)
		b.mark = func(now time.Duration) bool {
			if b.now > 30*time.Millisecond { // once the rate has come down from the line's
				wait = max(wait, now)
			}
			return marks && now > 200*time.Microsecond
		}
		q := b.connect(1)
		for range 3 {
			q.post(q.host.request(mlx5.OpWrite, 4<<20))
		}
		require.Equal(t, make([]cq.Status, 3), b.run(3))
		assert.Equal(t, marks, b.hosts[0].port.Counters[diag.CNPsSent] > 0)
		t.Logf("marks %v: %v in all, and a wait of %v", marks, b.now, wait)
		return wait
	}
	assert.Less(t, longest(true), longest(false)/2)
}

func TestAThrottledQPReturnsToTheLineRate(t *testing.T) {
	h := newTestHost(t, 1, 0)
	q := h.newQP(qp.RC, 0, gidOf(2))
	cnp := roce.Packet{Transport: roce.NewCNP(q.Number, roce.DefaultPKey)}
	assert.False(t, q.HandleCNP(&cnp), "it obeys a stranger")
	cnp.Src = gidOf(2)
	for range 20 {
		require.True(t, q.HandleCNP(&cnp))
	}
	q.post(h.request(mlx5.OpWrite, 64<<10))
	assert.Len(t, h.transmit(), 1)
	assert.Empty(t, h.transmit())
	h.Timers.Advance(time.Second)
	q.schedule()
	assert.Len(t, h.transmit(), 63)
}

func TestShortMessagesAmongLongOnesLeaveRoundsLong(t *testing.T) {
	const busy, mixed = 1, 2 // PIDs
	h := newTestHost(t, 1, 0)
	q := h.newQP(qp.RC, mixed, gidOf(2))
	for _, size := range []int{sharedRoundBytes, 8} {
		q.post(h.request(mlx5.OpWrite, size))
		require.NotEmpty(t, h.transmit())
	}
	for range 4 {
		h.newQP(qp.RC, busy, gidOf(2)).post(h.request(mlx5.OpWrite, 1<<20))
	}
	assert.Greater(t, len(h.transmit()), outboxBytes/testMTU*9/10)
}

func TestAShortMessageDoesNotWaitForAnotherProcess(t *testing.T) {
	const busy, quiet = 1, 2 // PIDs
	h := newTestHost(t, 1, 0)
	for range 256 {
		h.newQP(qp.RC, busy, gidOf(2)).post(h.request(mlx5.OpWrite, 1<<20))
	}
	q := h.newQP(qp.RC, quiet, gidOf(2))
	for n := range 10 {
		q.post(h.request(mlx5.OpWrite, 8))
		round := h.transmit()
		require.True(t, slices.ContainsFunc(round, func(p *roce.Packet) bool {
			return p.DestQP == q.Number
		}), "round %d", n)
		if n > 0 {
			assert.LessOrEqual(t, len(round), 1+sharedRoundBytes/testMTU, "round %d", n)
		}
	}
	h.Timers.Advance(sharedFor)
	assert.Greater(t, len(h.transmit()), outboxBytes/testMTU*9/10, "rounds stay short")
}
