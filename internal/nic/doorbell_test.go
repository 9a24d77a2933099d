package nic

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

func (b *bench) newUAR() (*UAR, []byte) {
	page := make([]byte, 1<<LogUARSize)
	return must(b.CreateUAR(b.owner, page)), page
}

// newSender returns a QP in RTS that has an empty SEND posted, but not announced.
func (b *bench) newSender(doorbell *Doorbell) (*QP, sharedRing) {
	context, send := b.qpContext(b.newCQ()), b.newRing(4)
	context.Send, context.Doorbell = send.Memory, doorbell
	q := must(b.CreateQP(b.owner, context))
	b.bringUp(q)
	wqe := mlx5.SendWQE{Ctrl: mlx5.Ctrl{Opcode: mlx5.OpSend, QPN: uint32(q.Number)}}
	copy(send.buffer, wqe.Append(nil, mlx5.Connected))
	send.record.SetSendBlocks(1)
	return q, send
}

// senders polls the doorbells, and returns the QPs that then send. Each is its own peer.
func (b *bench) senders() (qpns []roce.QPN) {
	b.PollDoorbells()
	b.engine.Transmit()
	for _, raw := range b.engine.Out.Packets() {
		var p roce.Packet
		require.NoError(b.t, p.Decode(raw))
		qpns = append(qpns, p.DestQP)
	}
	b.engine.Out.Taken(len(qpns))
	return qpns
}

func TestADoorbellServesAllItsQPsAndNoOthers(t *testing.T) {
	b := newBench(t)
	uar, page := b.newUAR()
	first, _ := b.newSender(uar.BlueFlame(0))
	second, _ := b.newSender(uar.BlueFlame(0))
	other, _ := b.newSender(uar.BlueFlame(1))
	assert.Empty(t, b.senders())

	page[BlueFlameOffset] = 1
	assert.Equal(t, []roce.QPN{first.Number, second.Number}, b.senders())
	assert.False(t, b.PollDoorbells(), "one ring was taken twice")

	page[BlueFlameOffset+BlueFlameSize+BlueFlameSize/2] = 1 // a driver writes the two halves in turn
	assert.Equal(t, []roce.QPN{other.Number}, b.senders())
}

func TestALoneWriteCostsLittleAndStillHidesNothing(t *testing.T) {
	const qps = 4 * sweepStep
	for _, halves := range []int{1, 2} {
		b := newBench(t)
		uar, page := b.newUAR()
		var last sharedRing
		for range qps {
			_, last = b.newSender(uar.BlueFlame(0))
		}
		for half := range halves {
			copy(page[BlueFlameOffset+half*BlueFlameSize/2:], last.buffer[:8])
		}
		sent := 0
		for range qps {
			sent += len(b.senders())
		}
		if halves == 1 {
			assert.Equal(t, 1+sweepStep, sent, "the QP that it names, and one step")
			for range qps / sweepStep {
				b.engine.Timers.Advance(b.engine.Timers.Now() + sweepRest)
				sent += len(b.senders())
			}
		}
		assert.Equal(t, qps, sent)
		assert.False(t, b.PollDoorbells())
	}
}

func TestAnUnreadableRecordFailsOnlyItsQP(t *testing.T) {
	b := newBench(t)
	uar, page := b.newUAR()
	broken, send := b.newSender(uar.BlueFlame(0))
	sound, _ := b.newSender(uar.BlueFlame(0))
	b.heap.Unmap(send.Record)
	page[BlueFlameOffset] = 1
	assert.Equal(t, []roce.QPN{sound.Number}, b.senders())
	assert.Equal(t, qp.Error, broken.Attr.State)
}

func TestADoorbellIsPolledOnlyWhileItHasQueues(t *testing.T) {
	b := newBench(t)
	uar, _ := b.newUAR()
	doorbell := uar.BlueFlame(0)
	assert.False(t, b.HasDoorbells())
	first, _ := b.newSender(doorbell)
	second, _ := b.newSender(doorbell)
	require.NoError(t, b.Destroy(b.owner, first))
	assert.True(t, b.HasDoorbells())
	require.NoError(t, b.Destroy(b.owner, second))
	assert.False(t, b.HasDoorbells())
}

func TestTheArmingDoorbellRaisesACompletionEvent(t *testing.T) {
	b := newBench(t)
	uar, page := b.newUAR()
	memory := b.newRing(4)
	cq := must(b.CreateCQ(b.owner, CQContext{Memory: memory.Memory, Completions: b, Doorbell: uar.Arm()}))
	cq.Push(&mlx5.CQE{}, nil)
	memory.record.SetArm(mlx5.Arm{})
	assert.False(t, b.PollDoorbells())
	assert.Empty(t, b.takeEvents())

	page[ArmOffset] = 1
	assert.True(t, b.PollDoorbells())
	assert.Equal(t, []Event{{diag.Completion, cq.Number}}, b.takeEvents())
}

// ringObserver notes the state of each QP for which a doorbell rings.
type ringObserver struct {
	transport.Observer
	states []qp.State
}

func (*ringObserver) Moving(*transport.QP, qp.State)      {}
func (o *ringObserver) Rung(q *transport.QP, _ mlx5.Ctrl) { o.states = append(o.states, q.Attr.State) }

func TestAnObserverNeverTakesADoorbellFromBeforeAResetForANewOne(t *testing.T) {
	b, observer := newBench(t), new(ringObserver)
	b.engine.QPObserver = observer
	uar, page := b.newUAR()
	q, send := b.newSender(uar.BlueFlame(0))
	ring := func() { copy(page[BlueFlameOffset:], send.buffer[:8]) }

	ring()
	require.NoError(t, q.Modify(qp.Reset, &qp.Attr{}, 0))
	b.bringUp(q)
	ring()
	b.PollDoorbells()
	assert.Equal(t, []qp.State{qp.Reset, qp.RTS}, observer.states)
}
