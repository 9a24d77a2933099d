package nic

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

func TestThePortTellsOfEachChangeOnce(t *testing.T) {
	b := newBench(t)
	for _, down := range []bool{false, true, true, false} {
		b.SetDown(down)
	}
	require.NoError(t, b.SetPKeys([]roce.PKey{0x8001}))
	assertReason(t, ErrBadConfig, b.SetPKeys([]roce.PKey{0x8000}))
	assert.Equal(t, []Event{{diag.PortError, 1}, {diag.PortActive, 1}, {diag.PKeyChange, 1}}, b.takeEvents())
}

func TestAnOverrunBreaksOnlyItsCQsQPsAndFollowsTheCQEs(t *testing.T) {
	b := newBench(t)
	memory := b.newRing(4)
	sink := EventFunc(func(e Event) {
		var last mlx5.CQE
		last.Decode(memory.buffer[3*mlx5.CQESize:])
		assert.EqualValues(t, 3, last.Len, "the event passed a CQE")
		b.Raise(e)
	})
	cq := must(b.CreateCQ(b.owner, CQContext{Memory: memory.Memory, Events: sink}))
	user, bystander := must(b.CreateQP(b.owner, b.qpContext(cq))), must(b.CreateQP(b.owner, b.qpContext(b.newCQ())))
	b.bringUp(user)
	b.bringUp(bystander)
	for n := range uint32(6) {
		cq.Push(&mlx5.CQE{Len: n}, nil)
	}
	assert.Equal(t, []Event{{diag.CQError, cq.Number}, {diag.QPFatal, uint32(user.Number)}}, b.takeEvents())
	assert.Equal(t, []qp.State{qp.Error, qp.RTS}, []qp.State{user.Attr.State, bystander.Attr.State})
}

func TestAFailedCardOnlyLetsGo(t *testing.T) {
	b := newBench(t)
	q := must(b.CreateQP(b.owner, b.qpContext(b.newCQ())))
	b.bringUp(q)
	b.Fail("once")
	b.Fail("twice")
	b.SetDown(false)
	assert.Equal(t, []Event{{diag.DeviceFatal, PortNumber}}, b.takeEvents())
	assert.Equal(t, qp.Error, q.Attr.State)

	_, err := b.CreatePD(b.owner)
	assertReason(t, errFatal, err)
	require.NoError(t, q.Modify(qp.Reset, &qp.Attr{}, 0))
	assertReason(t, errFatal, q.Modify(qp.Init, &qp.Attr{}, 0))
	assert.NoError(t, b.Destroy(b.owner, q))
}
