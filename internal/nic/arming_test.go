package nic

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/mlx5"
)

type countedReads struct {
	mem.Space
	reads int
}

func (c *countedReads) Read(spans []mem.Span) (int, error) {
	c.reads += len(spans)
	return c.Space.Read(spans)
}

// manyCQs is a thousand CQs on one doorbell.
type manyCQs struct {
	*bench
	page   []byte
	space  countedReads
	all    []*CQ
	shared []sharedRing
}

func newManyCQs(t *testing.T) *manyCQs {
	m := &manyCQs{bench: newBench(t)}
	m.space.Space = &m.heap
	var uar *UAR
	uar, m.page = m.newUAR()
	for range 1000 {
		r := m.newRing(4)
		r.Space = &m.space
		cq := must(m.CreateCQ(m.owner, CQContext{Memory: r.Memory, Completions: m, Doorbell: uar.Arm()}))
		m.all, m.shared = append(m.all, cq), append(m.shared, r)
	}
	return m
}

func (m *manyCQs) arm(i int, arm mlx5.Arm) {
	m.shared[i].record.SetArm(arm)
	copy(m.page[ArmOffset:], m.shared[i].record[mlx5.ArmOffset:])
	binary.BigEndian.PutUint32(m.page[ArmOffset+4:], m.all[i].Number)
}

func (m *manyCQs) expectEvents(indices ...int) {
	m.t.Helper()
	var want []Event
	for _, i := range indices {
		want = append(want, Event{diag.Completion, m.all[i].Number})
	}
	assert.Equal(m.t, want, m.takeEvents())
}

func TestAnArmingDoesNotReadIdleCQs(t *testing.T) {
	m := newManyCQs(t)
	for i, cq := range m.all { // each has been used
		cq.Push(&mlx5.CQE{}, nil)
		m.shared[i].record.SetConsumed(1)
	}
	m.arm(0, mlx5.Arm{Consumed: 1})
	m.PollDoorbells()

	m.space.reads = 0
	m.arm(5, mlx5.Arm{Consumed: 1})
	m.PollDoorbells()
	m.all[5].Push(&mlx5.CQE{}, nil)
	m.expectEvents(5)
	assert.LessOrEqual(t, m.space.reads, 8)
}

func TestAHiddenArmingStillRaisesItsEvent(t *testing.T) {
	m := newManyCQs(t)
	const early, late, last = 1, 2, 3
	m.all[early].Push(&mlx5.CQE{}, nil)
	m.arm(last, mlx5.Arm{})
	m.PollDoorbells()
	m.expectEvents()

	for _, i := range []int{early, late, last} {
		m.arm(i, mlx5.Arm{})
	}
	m.PollDoorbells()
	m.expectEvents(early)
	m.all[late].Push(&mlx5.CQE{}, nil)
	m.expectEvents(late)
}

func TestASolicitedArmingAmongManyCQsNarrowsNothing(t *testing.T) {
	m := newManyCQs(t)
	for _, solicited := range []bool{false, true} {
		m.arm(7, mlx5.Arm{SolicitedOnly: solicited})
		m.PollDoorbells()
	}
	m.all[7].Push(&mlx5.CQE{}, nil)
	m.expectEvents(7)
}

func TestCQsLeaveTheirDoorbellInAnyOrder(t *testing.T) {
	m := newManyCQs(t)
	for i := range m.all {
		cq := m.all[i*7%len(m.all)]
		cq.Push(&mlx5.CQE{}, nil)
		require.NoError(t, m.Destroy(m.owner, cq))
		require.NotContains(t, cq.doorbell.withNews, cq)
		for slot, left := range cq.doorbell.cqs {
			if left.doorbellSlot != slot || left.destroyed {
				require.FailNow(t, "a slot is wrong", "%d holds %v", slot, left)
			}
		}
	}
	assert.False(t, m.HasDoorbells())
}
