package ring_test

import (
	"bytes"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

// byteOrder is the order in which a copy goes through its bytes. Linux promises none.
type byteOrder string

const upwards, downwards byteOrder = "upwards", "downwards"

func (o byteOrder) of(b []byte) iter.Seq2[int, byte] {
	if o == downwards {
		return slices.Backward(b)
	}
	return slices.All(b)
}

func inEitherOrder(t *testing.T, test func(*testing.T, byteOrder)) {
	for _, order := range []byteOrder{upwards, downwards} {
		t.Run(string(order), func(t *testing.T) { test(t, order) })
	}
}

// tearing is a driver's memory, whose doorbell record is read byte by byte while the driver runs.
type tearing struct {
	mem.Space
	driver    *driver
	order     byteOrder
	meanwhile func() // the driver's turn, after each byte
	tears     int    // readings that gave a value which the record never had
}

func tear(d *driver, order byteOrder) *tearing {
	s := &tearing{Space: &d.heap, driver: d, order: order, meanwhile: func() {}}
	d.memory.Space = s
	return s
}

func (s *tearing) Read(spans []mem.Span) (int, error) {
	if spans[0].Addr != s.driver.memory.Record {
		return s.Space.Read(spans)
	}
	record, reading := s.driver.record, spans[0].Data
	var held []mlx5.DoorbellRecord
	for i := range s.order.of(reading) {
		held = append(held, *record)
		reading[i] = record[i]
		s.meanwhile()
	}
	if !slices.Contains(held, mlx5.DoorbellRecord(reading)) {
		s.tears++
	}
	return len(spans), nil
}

// after has the driver do one thing, once so many more bytes have been read.
func (s *tearing) after(bytes int, do func()) {
	s.meanwhile = func() {
		bytes--
		if bytes == 0 {
			do()
		}
	}
}

// inBursts has the driver take a few steps between some of the bytes.
func (s *tearing) inBursts(step func()) {
	random := rand.New(rand.NewPCG(1, 2))
	s.meanwhile = func() {
		if random.IntN(4) == 0 {
			for range random.IntN(12) {
				step()
			}
		}
	}
}

type recordReader interface {
	ReadRecord() *diag.Failure
	RefreshRecord() *diag.Failure
}

// A reading is one of the two ways in which the card learns a count. Neither may run ahead of the driver.
type reading struct {
	name string
	read func(recordReader) *diag.Failure
	// exact says that it may not fall short, either, of the count as it was when the reading began.
	exact bool
}

var readings = []reading{
	{"ReadRecord", recordReader.ReadRecord, true}, {"RefreshRecord", recordReader.RefreshRecord, false},
}

// check reads a record, and compares the count that the card then believes with the driver's.
func (r reading) check(t *testing.T, q recordReader, d *driver, believed func() uint32) {
	before := d.count
	require.Nil(t, r.read(q))
	if got := believed(); got > d.count || r.exact && got < before {
		t.Fatalf("the count went from %#x to %#x, and the card believes %#x", before, d.count, got)
	}
}

// pastTheWrap is a count by which every byte of a 16-bit one has carried.
const pastTheWrap = 1<<16 + 1000

// inEveryWay runs a test that must meet torn readings. In a small ring a torn count is
// beyond the ring's end. In a large one it looks like any other.
func inEveryWay(t *testing.T, stride int, test func(*testing.T, *driver, *tearing, reading)) {
	inEitherOrder(t, func(t *testing.T, order byteOrder) {
		for _, entries := range []int{16, 1 << 15} {
			for _, r := range readings {
				t.Run(fmt.Sprint(entries, " entries, ", r.name), func(t *testing.T) {
					d := newDriver(entries, stride)
					space := tear(d, order)
					test(t, d, space, r)
					assert.NotZero(t, space.tears, "nothing was tested")
				})
			}
		}
	})
}

func TestTornSendRecords(t *testing.T) {
	inEveryWay(t, mlx5.BlockSize, func(t *testing.T, d *driver, space *tearing, r reading) {
		q, scratch := ring.NewSendQueue(d.memory, &d.dma), make([]byte, 16*mlx5.MaxSendWQE)
		var posted [][]byte
		var fetched uint32
		space.inBursts(func() {
			if blocks := 1 + d.count%5; d.count+blocks-fetched <= uint32(d.memory.Shape.Entries()) {
				posted = append(posted, d.postSend(int(blocks)))
			}
		})
		for fetched < pastTheWrap {
			r.check(t, q, d, func() uint32 { return fetched + uint32(q.Waiting()) })
			require.Nil(t, q.Fetch(scratch, func(index uint16, wqe []byte) {
				if index != uint16(fetched) || !bytes.Equal(posted[0], wqe) {
					t.Fatalf("block %#x was fetched as %#x: %x", fetched, index, wqe)
				}
				posted, fetched = posted[1:], fetched+uint32(len(wqe)/mlx5.BlockSize)
			}))
		}
	})
}

// The count goes from 0x00ff to 0x0102 and is read as 0x0002, which is within the first WQE.
func TestACountThatFallsShortWithinAWQE(t *testing.T) {
	d := newDriver(512, mlx5.BlockSize)
	space := tear(d, upwards)
	q := ring.NewSendQueue(d.memory, &d.dma)
	var posted [][]byte
	for d.count < 0xff {
		posted = append(posted, d.postSend(3))
	}
	space.after(len(d.record)-1, func() { posted = append(posted, d.postSend(3)) })
	require.Nil(t, q.RefreshRecord())
	require.Equal(t, 2, q.Waiting())
	assert.Equal(t, posted, fetch(t, q, 512))
}

func TestTornReceiveRecords(t *testing.T) {
	for name, shared := range map[string]bool{"own": false, "shared": true} {
		t.Run(name, func(t *testing.T) {
			inEveryWay(t, 2*mlx5.SegmentSize, func(t *testing.T, d *driver, space *tearing, r reading) {
				receiveWhileTearing(t, d, space, r, shared)
			})
		})
	}
}

func receiveWhileTearing(t *testing.T, d *driver, space *tearing, r reading, shared bool) {
	q := ring.NewRecvQueue(d.memory, &d.dma, shared)
	var taken uint32
	space.inBursts(func() {
		if d.count-taken < uint32(d.memory.Shape.Entries()) {
			mlx5.PutSRQLink(d.entry(d.count), uint16(d.memory.Shape.Slot(d.count+1)))
			d.postRecv(d.count)
		}
	})
	for taken < pastTheWrap {
		r.check(t, q, d, func() uint32 { return taken + uint32(q.Waiting()) })
		// It goes on past what that reading showed, so that Take reads the record too.
		for range q.Waiting() + 2 {
			wasEmpty := taken == d.count
			switch _, segments, failure := q.Take(); {
			case failure != nil:
				t.Fatal(failure)
			case segments == nil && !wasEmpty:
				t.Fatalf("receive %#x had been posted, and the sender would get an RNR NAK", taken)
			case segments == nil:
			case markOf(segments) != taken:
				t.Fatalf("receive %#x was taken in place of %#x", markOf(segments), taken)
			default:
				taken++
			}
		}
	}
}

// The card pushes only where the driver has truly made room, so any overrun is false.
func TestTornCQRecords(t *testing.T) {
	inEveryWay(t, mlx5.CQESize, func(t *testing.T, d *driver, space *tearing, r reading) {
		c := newCQ(t, d)
		room := func() int { return c.Shape.Entries() - int(c.pushed-d.count) }
		space.inBursts(func() { d.poll() })
		for d.count < pastTheWrap {
			r.check(t, c, d, func() uint32 { return c.pushed - uint32(c.Unpolled()) })
			c.complete(room())
			require.Nil(t, c.Failure)
		}
		space.meanwhile = func() {}
		c.complete(room() + 1)
		assert.NotNil(t, c.Failure, "a true overrun went unseen")
	})
}

// A new sequence number beside an old count would give an event for CQEs that have been polled.
func TestTornArming(t *testing.T) {
	inEitherOrder(t, func(t *testing.T, order byteOrder) {
		tears := 0
		for _, r := range readings {
			for _, armedBefore := range []bool{false, true} {
				for at := 1; at <= len(mlx5.DoorbellRecord{}); at++ {
					tears += armWhileTearing(t, order, r, armedBefore, at)
				}
			}
		}
		assert.NotZero(t, tears, "nothing was tested")
	})
}

func armWhileTearing(t *testing.T, order byteOrder, r reading, armedBefore bool, at int) (tears int) {
	d := newDriver(512, mlx5.CQESize)
	space := tear(d, order)
	c := newCQ(t, d)
	if armedBefore {
		c.arm(t, false)
	}
	c.complete(1)
	c.complete(0xff)
	c.drain()

	events := c.events
	space.after(at, func() { d.record.SetArm(mlx5.Arm{Sequence: uint8(events), Consumed: d.count}) })
	require.Nil(t, r.read(c))
	c.Notify()
	assert.Equal(t, events, c.events, "%s, torn after byte %d: an event with nothing to poll", r.name, at)

	require.Nil(t, r.read(c)) // the doorbell follows the record
	c.complete(1)
	assert.Equal(t, events+1, c.events, "%s, torn after byte %d: the arming was lost", r.name, at)
	return space.tears
}
