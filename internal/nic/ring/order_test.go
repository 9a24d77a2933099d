package ring_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/nic/dma"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

// watched is memory that gives no more order than mem.Space promises. It joins all the
// spans that it may, writes them byte by byte, and lets the program look after each.
type watched struct {
	mem.Space
	order byteOrder
	look  func()
}

func watch(d *driver, order byteOrder) *watched {
	s := &watched{Space: &d.heap, order: order, look: func() {}}
	d.memory.Space = s
	return s
}

func (s *watched) Write(spans []mem.Span) (int, error) {
	for i := 0; i < len(spans); {
		addr, joined := spans[i].Addr, spans[i].Data
		for i++; i < len(spans) && len(joined) > 0 && len(spans[i].Data) > 0; i++ {
			if spans[i].Addr != addr+uint64(len(joined)) {
				break
			}
			joined = slices.Concat(joined, spans[i].Data)
		}
		for at, b := range s.order.of(joined) {
			if _, err := s.Space.Write([]mem.Span{{Addr: addr + uint64(at), Data: []byte{b}}}); err != nil {
				return i - 1, err
			}
			s.look()
		}
	}
	return len(spans), nil
}

// register returns a WRITE to the start of buf.
func register(t *testing.T, d *driver, buf []byte) dma.Access {
	keys, addr := mkey.NewTable(new(timer.Queue)), d.heap.Map(buf)
	key, err := keys.Add(mkey.Region, mkey.Mapping{
		Space: d.memory.Space, Addr: addr, IOVA: addr, Len: uint64(len(buf)), Access: qp.RemoteWrite,
	}, 0)
	require.NoError(t, err)
	return dma.Access{By: &dma.Origin{Keys: keys}, Role: dma.RemoteWrite, Key: key.Value, Addr: addr}
}

func TestAPollerSeesOnlyWholeCQEsAndTheirPayloads(t *testing.T) {
	inEitherOrder(t, func(t *testing.T, order byteOrder) {
		for _, stride := range []int{mlx5.CQESize, 2 * mlx5.CQESize} {
			pollAfterEachByte(t, newDriver(8, stride), order)
		}
	})
}

func pollAfterEachByte(t *testing.T, d *driver, order byteOrder) {
	const messages, size = 36, 20
	space, payloads := watch(d, order), make([]byte, messages*size)
	c, to := newCQ(t, d), register(t, d, payloads)
	payload := func(n uint32) []byte { return bytes.Repeat([]byte{byte(n + 1)}, size) }
	var pushed [][]byte
	space.look = func() {
		for n := d.count; d.poll() != nil; n++ {
			entry := d.entry(n)
			require.Equal(t, pushed[n], entry[len(entry)-mlx5.CQESize:], "CQE %d", n)
			require.Equal(t, payload(n), payloads[n*size:][:size], "the payload of CQE %d", n)
		}
	}
	// Batches of each size up to the ring's, some of which cross its end.
	for batch := 1; batch <= 8; batch++ {
		for range batch {
			n := uint32(len(pushed))
			require.Nil(t, d.dma.Write(&to, payload(n), false))
			to.Addr += size
			pushed = append(pushed, bytes.Clone(c.Push(nthCQE(n), nil)))
		}
		c.writer.Commit()
		require.EqualValues(t, len(pushed), d.count)
	}
}

// rdma-core's DEVX tests poll a zeroed ring, and look at the fields of an entry one by one.
func TestAPollerOfAZeroedRingNeverMeetsAnEntryThatIsHalfWritten(t *testing.T) {
	inEitherOrder(t, func(t *testing.T, order byteOrder) {
		d := newDriver(8, mlx5.CQESize)
		space := watch(d, order)
		c := newCQ(t, d)
		clear(d.buffer)
		c.GuardZeroedRing()
		var pushed [][]byte
		space.look = func() {
			// An entry that gets past its last byte must be whole, or the test for zeros could come too late.
			for n := d.count; d.poll() != nil; n++ {
				require.Less(t, int(n), len(pushed))
				require.Equal(t, pushed[n], d.entry(n), "CQE %d", n)
			}
		}
		space.look()
		for batch := 1; batch <= 6; batch++ {
			for range batch {
				pushed = append(pushed, bytes.Clone(c.Push(nthCQE(uint32(len(pushed))), nil)))
			}
			c.writer.Commit()
			require.EqualValues(t, len(pushed), d.count)
		}
	})
}

// Programs poll the last bytes of a message, with no CQE, to learn that all of it has come.
func TestAMessagesLastWordFollowsItsBody(t *testing.T) {
	const packet, word = 32, 8
	inEitherOrder(t, func(t *testing.T, order byteOrder) {
		for size := 1; size <= 3*packet; size++ {
			d := newDriver(1, mlx5.CQESize)
			space, buf := watch(d, order), make([]byte, 2*size)
			to := register(t, d, buf)
			// The second message starts where the first ends, so that their writes could be joined.
			space.look = func() {
				for _, end := range []int{size, 2 * size} {
					lastWord := max((end-1)/word*word, end-1-(size-1)%packet)
					if slices.Contains(buf[lastWord:end], 1) && slices.Contains(buf[:lastWord], 0) {
						t.Fatalf("the end of a message of %d bytes came first: %x", size, buf)
					}
				}
			}
			for range 2 {
				for left := size; left > 0; left -= packet {
					n := min(left, packet)
					require.Nil(t, d.dma.Write(&to, bytes.Repeat([]byte{1}, n), n == left))
					to.Addr += uint64(n)
				}
			}
			d.dma.Commit()
			assert.NotContains(t, buf, byte(0))
		}
	})
}
