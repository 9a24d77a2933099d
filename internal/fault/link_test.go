package fault

import (
	"bytes"
	"math/bits"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// A bench is a loopback with faults on one side, and a clock that the test turns.
type bench struct {
	*Injector
	link tap.Link
}

func onBothSides(t *testing.T, test func(t *testing.T, with func(specs ...string) *bench)) {
	sides := map[string]func(*Injector, tap.Link) tap.Link{"send": (*Injector).Out, "receive": (*Injector).In}
	for side, wrap := range sides {
		t.Run(side, func(t *testing.T) {
			test(t, func(specs ...string) *bench {
				in := newInjector(t, 1, specs...)
				return &bench{in, wrap(in, tap.Loopback())}
			})
		})
	}
}

func newInjector(t testing.TB, seed uint64, specs ...string) *Injector {
	in := New(ibcore.New(ibcore.Config{Virtual: true}), seed)
	for _, spec := range specs {
		rule, err := Parse(spec)
		require.NoError(t, err)
		_, err = in.Add(rule)
		require.NoError(t, err)
	}
	return in
}

func packet(qpn roce.QPN, psn roce.PSN, size int) []byte {
	gid := roce.GIDFromAddr(netip.MustParseAddr("192.0.2.1"))
	p := roce.Packet{Route: roce.Route{Src: gid, Dst: gid}}
	p.BTH, p.Payload = roce.BTH{Opcode: roce.RC.Opcode(roce.SendOnly), DestQP: qpn, PSN: psn}, make([]byte, size)
	return p.Append(nil)
}

// numbered returns packets whose PSNs count from 1.
func numbered(n int) (pkts [][]byte) {
	for i := range n {
		pkts = append(pkts, packet(2, roce.PSN(i+1), 8))
	}
	return pkts
}

// pass sends packets, returns the PSNs that arrive, and spoils the caller's copies.
func (b *bench) pass(pkts ...[]byte) (psns []int) {
	if b.link.Send(pkts) != len(pkts) {
		panic("the link is congested")
	}
	for _, raw := range b.link.Recv(nil) {
		var p roce.Packet
		if p.Decode(raw) != nil || !roce.Verify(raw) {
			p.PSN = 0
		}
		psns = append(psns, int(p.PSN))
	}
	for _, raw := range pkts {
		clear(raw)
	}
	return psns
}

// wait lets time pass, and returns the PSNs that arrive.
func (b *bench) wait(d time.Duration) []int {
	timers := &b.core.Timers
	end := timers.Now() + d
	for due, ok := timers.Next(); ok && due <= end; due, ok = timers.Next() {
		timers.Advance(due)
		timers.Fire()
	}
	timers.Advance(end)
	return b.pass()
}

func TestWhatComesOut(t *testing.T) {
	onBothSides(t, func(t *testing.T, with func(...string) *bench) {
		for _, c := range []struct {
			specs []string
			want  []int // 0 is a damaged packet
		}{
			{nil, []int{1, 2, 3, 4, 5, 6}},
			{[]string{"drop"}, nil},
			{[]string{"drop,nth=3"}, []int{1, 2, 4, 5, 6}},
			{[]string{"drop,count=2"}, []int{3, 4, 5, 6}},
			{[]string{"drop,nth=2,count=3"}, []int{1, 5, 6}},
			{[]string{"drop,opcode=write", "drop,cm=req", "drop,qp=3"}, []int{1, 2, 3, 4, 5, 6}},
			{[]string{"duplicate,nth=2"}, []int{1, 2, 2, 3, 4, 5, 6}},
			{[]string{"reorder,nth=2"}, []int{1, 3, 2, 4, 5, 6}},
			{[]string{"reorder"}, []int{2, 1, 4, 3, 6, 5}},
			{[]string{"corrupt,nth=6"}, []int{1, 2, 3, 4, 5, 0}},
			{[]string{"drop,nth=1", "drop,nth=2", "duplicate,nth=2", "duplicate,nth=3"}, []int{3, 3, 4, 5, 6}},
		} {
			assert.Equal(t, c.want, with(c.specs...).pass(numbered(6)...), "%v", c.specs)
		}
	})
}

func TestDelayKeepsOrderAndOutlivesItsRule(t *testing.T) {
	onBothSides(t, func(t *testing.T, with func(...string) *bench) {
		b := with("delay,time=5ms", "delay,time=1ms")
		assert.Empty(t, b.pass(numbered(3)...))
		b.Clear()
		assert.Empty(t, b.wait(6*time.Millisecond-time.Microsecond))
		assert.Equal(t, []int{1, 2, 3}, b.wait(2*time.Microsecond))
	})
}

func TestOnlyItsOwnFlowOvertakesAPacket(t *testing.T) {
	onBothSides(t, func(t *testing.T, with func(...string) *bench) {
		b := with("reorder,nth=1")
		assert.Equal(t, []int{7}, b.pass(packet(2, 1, 0), packet(3, 7, 0)))
		assert.Equal(t, []int{2, 1}, b.pass(packet(2, 2, 0)))

		b = with("reorder,nth=1,time=3ms")
		assert.Empty(t, b.pass(numbered(1)...))
		assert.Empty(t, b.wait(2*time.Millisecond))
		assert.Equal(t, []int{1}, b.wait(2*time.Millisecond))
	})
}

func TestAfterCountsFromWhenTheRuleWasAdded(t *testing.T) {
	onBothSides(t, func(t *testing.T, with func(...string) *bench) {
		b := with()
		b.wait(time.Hour)
		_, err := b.Add(Rule{Kind: Drop, After: 2 * time.Second, For: time.Second})
		require.NoError(t, err)
		for _, want := range []State{Waiting, Waiting, Armed, Done} {
			assert.Equal(t, want, b.List()[0].State)
			assert.Equal(t, want == Armed, len(b.pass(numbered(1)...)) == 0)
			b.wait(time.Second)
		}
		assert.Equal(t, 1, b.List()[0].Matched)
	})
}

func TestCorruptFlipsOneBitThatTheICRCCovers(t *testing.T) {
	link := newInjector(t, 1, "corrupt", "corrupt").Out(tap.Loopback())
	sent := packet(2, 1, 4)
	original := bytes.Clone(sent)
	for range 2000 {
		link.Send([][]byte{sent})
		got, flipped := link.Recv(nil)[0], 0
		for i := range got {
			flipped += bits.OnesCount8(got[i] ^ sent[i])
		}
		require.Equal(t, 1, flipped)
		require.False(t, roce.Verify(got))
		require.Equal(t, original, sent)
	}
}

func TestTheSeedFixesEachRulesChoices(t *testing.T) {
	survivors := func(seed uint64, specs ...string) []int {
		in := newInjector(t, seed, specs...)
		return slices.Compact((&bench{in, in.Out(tap.Loopback())}).pass(numbered(2000)...))
	}
	first := survivors(1, "drop,rate=0.25")
	assert.InDelta(t, 1500, len(first), 80)
	assert.Equal(t, first, survivors(1, "drop,rate=0.25", "duplicate,rate=0.5"))
	assert.NotEqual(t, first, survivors(2, "drop,rate=0.25"))
}

// A full link must neither lose a packet nor have the rules count one twice.
func TestCongestion(t *testing.T) {
	const n = 5000 // more than a loopback holds
	in := newInjector(t, 1, "duplicate")
	b := &bench{in, in.Out(tap.Loopback())}
	pkts := numbered(n + 1)
	require.Equal(t, n, b.link.Send(pkts[:n]))
	require.Zero(t, b.link.Send(pkts[n:]))
	got := b.pass()
	for _, raw := range pkts {
		clear(raw)
	}
	for range 4 {
		got = append(got, b.wait(time.Millisecond)...)
	}
	require.Len(t, got, 2*n)
	assert.True(t, slices.IsSorted(got))
	assert.Equal(t, 1, got[0])
	assert.Equal(t, n, in.List()[0].Matched)
}

func TestADelayHoldsOnlySoMuch(t *testing.T) {
	in := newInjector(t, 1, "delay,time=1h")
	link, pkts := in.Out(tap.Loopback()).(*outLink), [][]byte{packet(2, 1, 60000)}
	for range 2 * maxHeld / len(pkts[0]) {
		link.Send(pkts)
	}
	assert.InEpsilon(t, maxHeld, link.held, 0.01)
}

func TestHooksGoWithTheLastRuleThatNeedsThem(t *testing.T) {
	in := newInjector(t, 1, "drop,nth=1", "fail,verb=reg_mr", "complete,status=rem_op_err")
	link, pkts := in.In(in.Out(tap.Loopback())), numbered(8)
	var got [][]byte
	pass := func() { link.Send(pkts); got = link.Recv(got[:0]) }
	pass()
	pass()
	require.NoError(t, in.Remove(2, 3))
	assert.Nil(t, in.core.InjectErrno)
	assert.Nil(t, in.core.InjectStatus)
	assert.True(t, link.(*inLink).idle())
	assert.Zero(t, testing.AllocsPerRun(10, pass))
}

func TestAddAndRemoveAreAllOrNothing(t *testing.T) {
	in := newInjector(t, 1, "drop")
	_, err := in.Add(Rule{Kind: Drop}, Rule{Kind: Delay})
	require.ErrorContains(t, err, `fault "delay": delay needs time`)
	_, err = in.Add(slices.Repeat([]Rule{{Kind: Drop}}, MaxRules)...)
	require.ErrorContains(t, err, "can have 1024 fault rules")
	require.EqualError(t, in.Remove(1, 2), "there is no fault rule 2")
	assert.Equal(t, []Status{{ID: 1, Spec: "drop", State: Armed, Rule: Rule{Kind: Drop}}}, in.List())
}

func BenchmarkLink(b *testing.B) {
	for name, link := range map[string]tap.Link{
		"bare":     tap.Loopback(),
		"no rules": newInjector(b, 1).Out(tap.Loopback()),
		"one rule": newInjector(b, 1, "drop,opcode=ack").Out(tap.Loopback()),
	} {
		b.Run(name, func(b *testing.B) {
			pkts, got := slices.Repeat([][]byte{packet(2, 1, 1024)}, 64), [][]byte(nil)
			for b.Loop() {
				link.Send(pkts)
				got = link.Recv(got[:0])
			}
		})
	}
}
