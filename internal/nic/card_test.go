package nic

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// unplugged is a network with nothing else on it.
type unplugged struct{}

func (unplugged) GIDChanged(*Card, roce.GID, bool)          {}
func (unplugged) LinkChanged(*Card)                         {}
func (unplugged) Changed(*Card)                             {}
func (unplugged) Join(*Card, roce.GID, roce.PKey) error     { return nil }
func (unplugged) Leave(*Card, roce.GID)                     {}
func (unplugged) ExpectDoorbell()                           {}
func (unplugged) IsOutside(roce.GID) bool                   { return false }
func (unplugged) IsAnswering(transport.Path, roce.QPN) bool { return false }

// bench is a card, with one owner and its memory.
type bench struct {
	*Card
	t      *testing.T
	owner  *Owner
	heap   mem.Heap
	pd     *PD
	events []Event
}

func newBench(t *testing.T) *bench {
	card := must(New(0, Config{MTU: roce.MTU1024}, transport.NewEngine(unplugged{}), unplugged{}))
	b := &bench{Card: card, t: t, owner: &Owner{PID: 7}}
	b.pd, b.Events = must(card.CreatePD(b.owner)), b
	b.SetGID(0, GIDEntry{GID: roce.GID{0: 0xfd, 15: 1}, V2: true})
	return b
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (b *bench) Raise(e Event) { b.events = append(b.events, e) }

// takeEvents returns those since it was last called.
func (b *bench) takeEvents() []Event {
	b.engine.Commit()
	events := b.events
	b.events = nil
	return events
}

// sharedRing is a queue's memory, as its driver and as the card see it.
type sharedRing struct {
	ring.Memory
	buffer []byte
	record *mlx5.DoorbellRecord
}

func (b *bench) newRing(entries int) sharedRing {
	shape := mlx5.NewRing(entries, mlx5.BlockSize)
	r := sharedRing{buffer: make([]byte, shape.Size()), record: new(mlx5.DoorbellRecord)}
	r.Memory = ring.Memory{Space: &b.heap, Buffer: b.heap.Map(r.buffer), Record: b.heap.Map(r.record[:]), Shape: shape}
	return r
}

func (b *bench) newCQ() *CQ {
	return must(b.CreateCQ(b.owner, CQContext{Memory: b.newRing(4).Memory, Events: b}))
}

func (b *bench) qpContext(cq *CQ) *QPContext {
	return &QPContext{Type: qp.RC, PD: b.pd, SendCQ: cq, RecvCQ: cq, Events: b}
}

// bringUp connects q to itself.
func (b *bench) bringUp(q *QP) {
	attr := qp.Attr{PathMTU: roce.MTU1024, DestQP: q.Number, Address: qp.Address{GID: b.gids[0].GID}}
	for _, to := range []qp.State{qp.Init, qp.RTR, qp.RTS} {
		require.NoError(b.t, q.Modify(to, &attr, qp.AttrPathMTU|qp.AttrDestQP|qp.AttrAddress))
	}
}

func assertReason(t *testing.T, want *diag.Reason, err error) {
	t.Helper()
	var failure *diag.Failure
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, want.Name, failure.Reason.Name, err)
}

func TestNumbersCountUpAndSkipLiveOnes(t *testing.T) {
	numbers := newTable[*PD]("PD", 10, 2, 5)
	add := func() uint32 { return must(numbers.add("mlx5_0", nil)) }
	assert.Equal(t, []uint32{2, 3, 4}, []uint32{add(), add(), add()})
	numbers.remove(3)
	assert.Equal(t, []uint32{5, 3}, []uint32{add(), add()}, "a freed number comes back only after the wrap")

	_, err := numbers.add("mlx5_0", nil)
	assertReason(t, ErrTooMany, err)
	numbers.remove(3)
	assert.EqualValues(t, 3, add(), "the only free number is a whole lap away")
}

func TestNoKindOfObjectSharesANumberAtTheWrap(t *testing.T) {
	b := newBench(t)
	cq := b.newCQ()
	for name, kind := range map[string]struct {
		latest *uint32
		last   uint32
		create func() uint32
	}{
		"PD":   {&b.pds.latest, 1<<24 - 1, func() uint32 { return uint32(must(b.CreatePD(b.owner)).Number) }},
		"CQ":   {&b.cqs.latest, 1<<24 - 1, func() uint32 { return b.newCQ().Number }},
		"XRCD": {&b.xrcds.latest, 1<<24 - 1, func() uint32 { return must(b.CreateXRCD(b.owner)).Number }},
		"UAR":  {&b.uars.latest, 1<<16 - 1, func() uint32 { return must(b.CreateUAR(b.owner)).Number }},
		"SRQ": {&b.srqs.latest, 1<<24 - 1, func() uint32 {
			return must(b.CreateSRQ(b.owner, SRQContext{Memory: b.newRing(4).Memory, PD: b.pd})).Number
		}},
		// Higher numbers are for reserving, and 0xffffff stands for a multicast group.
		"QP": {&b.qps.latest, firstReservedQPN - 1, func() uint32 {
			return uint32(must(b.CreateQP(b.owner, b.qpContext(cq))).Number)
		}},
	} {
		live := []uint32{0, uint32(b.pd.Number), cq.Number, kind.create(), kind.create()}
		*kind.latest = kind.last - 1
		assert.Equal(t, kind.last, kind.create(), name)
		for range 3 {
			number := kind.create()
			assert.NotContains(t, live, number, name)
			assert.Less(t, number, kind.last, name)
		}
	}
}

func TestAnOwnerCannotReachAnothersObjects(t *testing.T) {
	b, stranger := newBench(t), &Owner{PID: 8}
	cq := b.newCQ()
	q := must(b.CreateQP(b.owner, b.qpContext(cq)))
	assert.Same(t, q, must(b.FindQP(b.owner, q.Number)))

	_, theirs := b.FindQP(stranger, q.Number)
	assertReason(t, ErrNoObject, theirs)
	_, err := b.FindCQ(stranger, cq.Number)
	assertReason(t, ErrNoObject, err)
	_, err = b.FindPD(stranger, uint32(b.pd.Number))
	assertReason(t, ErrNoObject, err)
	_, err = b.CreateQP(stranger, b.qpContext(cq))
	assertReason(t, errForeign, err)
	assertReason(t, errForeign, b.Destroy(stranger, q))
	assert.Len(t, b.QPs(), 1)

	require.NoError(t, b.Destroy(b.owner, q))
	_, nobodys := b.FindQP(stranger, q.Number)
	assert.Equal(t, theirs.Error(), nobodys.Error(), "the refusal tells whether another has the number")
}

func TestAnObjectOutlivesItsUsers(t *testing.T) {
	b := newBench(t)
	cq := b.newCQ()
	srq := must(b.CreateSRQ(b.owner, SRQContext{Memory: b.newRing(4).Memory, PD: b.pd}))
	context := b.qpContext(cq)
	context.SRQ = srq
	q := must(b.CreateQP(b.owner, context))
	for _, used := range []Object{b.pd, cq, srq} {
		err := b.Destroy(b.owner, used)
		assertReason(t, ErrInUse, err)
		assert.ErrorContains(t, err, q.String())
	}

	require.NoError(t, b.Destroy(b.owner, q))
	require.NoError(t, b.Destroy(b.owner, cq), "the QP used it twice, and counts once")
	assertReason(t, ErrInUse, b.Destroy(b.owner, b.pd))
	require.NoError(t, b.Destroy(b.owner, srq))
	require.NoError(t, b.Destroy(b.owner, b.pd))

	assertReason(t, errDestroyed, b.Destroy(b.owner, q))
	_, err := b.CreateQP(b.owner, context)
	assertReason(t, errDestroyed, err)
	assertReason(t, errPeerDestroyed, b.WhyNoQP(q.Number))
}
