package ring_test

import (
	"bytes"
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
)

// driver is the program's side of one queue, as libmlx5 keeps it.
type driver struct {
	heap   mem.Heap
	dma    dma.Engine
	memory ring.Memory
	buffer []byte
	record *mlx5.DoorbellRecord
	count  uint32 // of blocks or receives posted, or of CQEs polled
}

func newDriver(entries, stride int) *driver {
	shape := mlx5.NewRing(entries, stride)
	d := &driver{buffer: make([]byte, shape.Size()), record: new(mlx5.DoorbellRecord)}
	d.memory = ring.Memory{Space: &d.heap, Buffer: d.heap.Map(d.buffer), Record: d.heap.Map(d.record[:]), Shape: shape}
	return d
}

func (d *driver) entry(counter uint32) []byte {
	return d.buffer[d.memory.Shape.Offset(counter):][:d.memory.Shape.Stride()]
}

// sendWQE returns a SEND that fills some blocks, and differs from its neighbours in each.
func sendWQE(index uint16, blocks int) []byte {
	const headers = mlx5.SegmentSize + 4
	inline := bytes.Repeat([]byte{byte(index), byte(index >> 8)}, (blocks*mlx5.BlockSize-headers)/2)
	w := mlx5.SendWQE{Ctrl: mlx5.Ctrl{Opcode: mlx5.OpSend, Index: index}, Data: []mlx5.Data{{Inline: inline}}}
	return w.Append(nil, mlx5.Connected)
}

func (d *driver) postSend(blocks int) []byte {
	wqe := sendWQE(uint16(d.count), blocks)
	for block := range blocks {
		copy(d.entry(d.count), wqe[block*mlx5.BlockSize:])
		d.count++
	}
	d.record.SetSendBlocks(uint16(d.count))
	return wqe
}

// postRecv posts the receive in an entry, and marks its end with how many came before it.
func (d *driver) postRecv(entry uint32) {
	binary.BigEndian.PutUint32(d.entry(entry)[d.memory.Shape.Stride()-4:], d.count)
	d.count++
	d.record.SetRecvs(uint16(d.count))
}

func markOf(segments []byte) uint32 { return binary.BigEndian.Uint32(segments[len(segments)-4:]) }

// peek returns the entry that the driver would poll next, or nil if it is not yet the driver's.
func (d *driver) peek() []byte {
	entry := d.entry(d.count)
	opOwn := entry[len(entry)-1]
	if mlx5.CQEOpcode(opOwn>>4) == mlx5.CQEInvalid || opOwn&1 != uint8(d.count/uint32(d.memory.Shape.Entries()))&1 {
		return nil
	}
	return entry
}

func (d *driver) poll() []byte {
	entry := d.peek()
	if entry != nil {
		d.count++
		d.record.SetConsumed(d.count)
	}
	return entry
}

// testCQ is both sides of a CQ.
type testCQ struct {
	*ring.CQ
	*driver
	writer           *ring.Writer
	timers           timer.Queue
	pushed           uint32
	events, failures int
}

func newCQ(t *testing.T, d *driver) *testCQ {
	for i := range uint32(d.memory.Shape.Entries()) {
		d.entry(i)[d.memory.Shape.Stride()-1] = byte(mlx5.CQEInvalid) << 4
	}
	c := &testCQ{driver: d, writer: ring.NewWriter(&d.dma)}
	var err error
	c.CQ, err = ring.NewCQ(d.memory, &dma.Origin{}, c.writer, &c.timers, func() { c.events++ })
	require.NoError(t, err)
	c.OnFailure = func() { c.failures++ }
	return c
}

// nthCQE differs from its neighbours, and from the one a lap before, all along its length.
func nthCQE(n uint32) *mlx5.CQE {
	return &mlx5.CQE{SrcQP: n, UserIndex: n, Imm: n, Len: n, Timestamp: uint64(n), QPN: n, Counter: uint16(n)}
}

// complete pushes n CQEs and commits them.
func (c *testCQ) complete(n int) {
	for range n {
		c.Push(nthCQE(c.pushed), nil)
		c.pushed++
	}
	c.writer.Commit()
}

// arm is ibv_req_notify_cq in a program that has read every event, and the card's answer to the doorbell.
func (c *testCQ) arm(t *testing.T, solicitedOnly bool) {
	c.record.SetArm(mlx5.Arm{Sequence: uint8(c.events), SolicitedOnly: solicitedOnly, Consumed: c.count})
	require.Nil(t, c.ReadRecord())
	c.Notify()
}

func (c *testCQ) drain() {
	for c.poll() != nil {
		continue
	}
}

func fetch(t *testing.T, q *ring.SendQueue, scratchBlocks int) (wqes [][]byte) {
	require.Nil(t, q.Fetch(make([]byte, scratchBlocks*mlx5.BlockSize), func(index uint16, wqe []byte) {
		var ctrl mlx5.Ctrl
		ctrl.Decode(wqe)
		require.Equal(t, ctrl.Index, index)
		wqes = append(wqes, bytes.Clone(wqe))
	}))
	return wqes
}

func TestWQEsAreFetchedWholeRoundTheRingAndItsCounter(t *testing.T) {
	d := newDriver(8, mlx5.BlockSize)
	q := ring.NewSendQueue(d.memory, &d.dma)
	for d.count < 1<<16+8 {
		posted := [][]byte{d.postSend(3), d.postSend(4)}
		require.Empty(t, fetch(t, q, 8), "the record has not been read")
		require.Nil(t, q.ReadRecord())
		require.Equal(t, posted, fetch(t, q, 8))
	}
}

func TestAWQEThatOverflowsTheScratchWaitsForTheNextFetch(t *testing.T) {
	d := newDriver(8, mlx5.BlockSize)
	q := ring.NewSendQueue(d.memory, &d.dma)
	first, second := d.postSend(3), d.postSend(3)
	require.Nil(t, q.ReadRecord())
	assert.Equal(t, [][]byte{first}, fetch(t, q, 4))
	assert.Equal(t, [][]byte{second}, fetch(t, q, 4))
}

func TestAWQEThatWasOnlyPartlyPostedComesCutShort(t *testing.T) {
	d := newDriver(8, mlx5.BlockSize)
	q := ring.NewSendQueue(d.memory, &d.dma)
	wqe := d.postSend(3)
	d.record.SetSendBlocks(2)
	require.Nil(t, q.ReadRecord())
	assert.Equal(t, [][]byte{wqe[:2*mlx5.BlockSize]}, fetch(t, q, 8))
	assert.Zero(t, q.Waiting())
}

func TestACountBeyondTheRingIsRefused(t *testing.T) {
	d := newDriver(8, mlx5.BlockSize)
	d.record.SetSendBlocks(9)
	d.record.SetRecvs(9)
	send := ring.NewSendQueue(d.memory, &d.dma)
	require.Nil(t, send.ReadRecord())
	assert.Same(t, ring.ErrWildDoorbell, send.Fetch(make([]byte, mlx5.MaxSendWQE), nil).Reason)
	_, _, failure := ring.NewRecvQueue(d.memory, &d.dma, false).Take()
	assert.Same(t, ring.ErrWildDoorbell, failure.Reason)
}

func TestAnUnmappedQueueIsUnreadable(t *testing.T) {
	d := newDriver(8, mlx5.BlockSize)
	q := ring.NewSendQueue(d.memory, &d.dma)
	d.postSend(1)
	require.Nil(t, q.ReadRecord())
	d.heap.Unmap(d.memory.Buffer)
	assert.Same(t, ring.ErrUnreadable, q.Fetch(make([]byte, mlx5.MaxSendWQE), nil).Reason)
	d.heap.Unmap(d.memory.Record)
	assert.Same(t, ring.ErrUnreadable, q.ReadRecord().Reason)
}

func TestReceivesAreTakenInOrderWithNoDoorbell(t *testing.T) {
	d := newDriver(4, mlx5.SegmentSize)
	q := ring.NewRecvQueue(d.memory, &d.dma, false)
	for taken := uint32(0); taken < 1<<16+4; {
		_, segments, failure := q.Take()
		require.True(t, segments == nil && failure == nil, "nothing is posted")
		for range 3 {
			d.postRecv(d.count)
		}
		for ; taken < d.count; taken++ {
			counter, segments, _ := q.Take()
			require.True(t, counter == uint16(taken) && markOf(segments) == taken, "receive %d", taken)
		}
	}
}

func TestAnSRQFollowsItsLinksAndTellsOfItsLimitOnce(t *testing.T) {
	d := newDriver(8, 2*mlx5.SegmentSize)
	q, told := ring.NewRecvQueue(d.memory, &d.dma, true), 0
	q.Limit, q.OnLimit = 3, func() { told++ }
	order := []uint32{0, 5, 2, 7, 1, 3}
	for i, entry := range order[:5] {
		mlx5.PutSRQLink(d.entry(entry), uint16(order[i+1]))
		d.postRecv(entry)
	}
	for i, wantTold := range []int{0, 0, 1, 1, 1} {
		counter, segments, failure := q.Take()
		require.Nil(t, failure)
		assert.EqualValues(t, order[i], counter)
		assert.Len(t, segments, mlx5.SegmentSize)
		assert.EqualValues(t, i, markOf(segments))
		assert.Equal(t, wantTold, told, "with %d left", 4-i)
	}
	_, segments, _ := q.Take()
	assert.Nil(t, segments, "the last entry is linked, but not posted")
}

func TestTheOwnerBitTellsEachLapFromTheLast(t *testing.T) {
	for _, stride := range []int{mlx5.CQESize, 2 * mlx5.CQESize} {
		c := newCQ(t, newDriver(4, stride))
		for range 6 {
			c.complete(3)
			for c.count < c.pushed {
				var got mlx5.CQE
				want := c.count
				entry := c.poll()
				require.NotNil(t, entry, "CQE %d", want)
				got.Decode(entry[stride-mlx5.CQESize:])
				assert.Equal(t, want, got.Len)
			}
			assert.Nil(t, c.peek())
		}
	}
}

func TestACQOverrunsAtOneMoreThanItHolds(t *testing.T) {
	c := newCQ(t, newDriver(4, mlx5.CQESize))
	c.complete(4)
	c.poll()
	c.complete(1)
	require.Nil(t, c.Failure)

	before := bytes.Clone(c.buffer)
	c.complete(2)
	assert.Same(t, ring.ErrOverrun, c.Failure.Reason)
	assert.Equal(t, 1, c.failures)
	assert.Equal(t, before, c.buffer, "an unpolled CQE was overwritten")

	careless := newCQ(t, newDriver(4, mlx5.CQESize))
	careless.IgnoreOverrun = true
	careless.complete(9)
	assert.Nil(t, careless.Failure)
}

func TestEachArmingGivesOneEvent(t *testing.T) {
	c := newCQ(t, newDriver(16, mlx5.CQESize))
	c.complete(1)
	require.Zero(t, c.events, "it was never armed")
	c.drain()
	for want := 1; want < 10; want++ { // the sequence number has two bits
		c.arm(t, false)
		require.Equal(t, want-1, c.events)
		c.complete(1)
		c.complete(1)
		require.Equal(t, want, c.events)
		c.drain()
	}
	c.complete(1)
	c.arm(t, false)
	assert.Equal(t, 10, c.events, "a CQE came between the last poll and the arming")
}

func TestArmingForSolicitedTakesErrorsToo(t *testing.T) {
	for _, e := range []mlx5.CQE{{Solicited: true}, {Opcode: mlx5.CQERequestError}} {
		c := newCQ(t, newDriver(4, mlx5.CQESize))
		c.arm(t, true)
		c.complete(1)
		assert.Zero(t, c.events)
		c.Push(&e, nil)
		assert.Zero(t, c.events, "the event passed its CQE")
		c.writer.Commit()
		assert.Equal(t, 1, c.events)
	}
}

func TestModerationWaitsForACountOrAPeriod(t *testing.T) {
	c := newCQ(t, newDriver(16, mlx5.CQESize))
	c.Moderate(3, time.Millisecond)
	c.arm(t, false)
	c.complete(2)
	assert.Zero(t, c.events)
	c.complete(1)
	assert.Equal(t, 1, c.events)

	c.drain()
	c.arm(t, false)
	c.complete(1)
	assert.Equal(t, 1, c.events)
	c.timers.Advance(time.Millisecond)
	c.timers.Fire()
	assert.Equal(t, 2, c.events)
}
