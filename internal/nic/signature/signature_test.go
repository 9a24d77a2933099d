package signature

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/mlx5"
)

const ones = 0xffffffff

// block is the data of Mellanox's own tests of this feature, which run on its cards.
var block = bytes.Repeat([]byte{0xa5}, 512)

func TestPublishedSums(t *testing.T) {
	digits := []byte("123456789")
	assert.EqualValues(t, 0xd0db, crcT10(0, digits), "the check value of CRC-16/T10-DIF")
	assert.EqualValues(t, 0xfc891918, crc32FC(ones, digits), "the check value of CRC-32/BZIP2")
	assert.EqualValues(t, 0xaa36918a, crc32C(ones, make([]byte, 32)), "RFC 3720, B.4")
	assert.EqualValues(t, 0x43aba862, crc32C(ones, bytes.Repeat([]byte{0xff}, 32)), "RFC 3720, B.4")
	assert.Equal(t, ^uint16(0xddf2), ipChecksum(0, []byte{0, 1, 0xf2, 3, 0xf4, 0xf5, 0xf6, 0xf7}), "RFC 1071, 3")

	assert.EqualValues(t, 0xa24cc726, crc32C(ones, bytes.Repeat([]byte("a"), 4096)), "reported from a ConnectX-6 Dx")

	// Mellanox's tests expect these. They ask a draft of the API for CRC32 seeds of all ones, yet
	// their values are those of seed 0; what they settle is the order of bits and bytes.
	assert.EqualValues(t, 0x9ec6, crcT10(0, block))
	assert.EqualValues(t, 0xec7d, crcT10(0xffff, block))
	assert.EqualValues(t, 0x699aca21, crc32FC(0, block))
	assert.EqualValues(t, 0x4207e6b4, crc32C(0, block))
}

var dif = mlx5.SignatureDomain{
	Type: mlx5.SignatureDIFCRC, BlockSize: 512, PSV: 1, SeedOnes: true,
	AppTag: 0x5678, AppTagMask: 0xffff, RefTag: 0xf0debc9a, Remap: true,
}

// signed returns blocks, each followed by one of the signatures.
func signed(signatures ...uint64) (b []byte) {
	for _, s := range signatures {
		b = be.AppendUint64(append(b, block...), s)
	}
	return b
}

const first, second uint64 = 0xec7d5678f0debc9a, 0xec7d5678f0debc9b

func TestInsertAndStrip(t *testing.T) {
	transform := New(&mlx5.BSF{Wire: dif, CheckMask: 0xff})
	wire, mismatch := transform.ToWire(nil, slices.Concat(block, block, block[:100]), 0)
	assert.Zero(t, mismatch)
	assert.Equal(t, append(signed(first, second), block[:100]...), wire)
	memory, mismatch := transform.ToMemory(nil, wire[520:], 520)
	assert.Zero(t, mismatch)
	assert.Equal(t, slices.Concat(block, block[:100]), memory)
}

func TestSeed(t *testing.T) {
	transform := New(&mlx5.BSF{Wire: dif})
	transform.Seed(mlx5.SetPSV{Index: 1, Seed: 0x00001111ffffffff})
	transform.Seed(mlx5.SetPSV{Index: 2, Seed: 0})
	wire, _ := transform.ToWire(nil, slices.Concat(block, block), 0)
	assert.Equal(t, signed(0x9ec61111ffffffff, 0x9ec6111100000000), wire)
}

func TestMismatch(t *testing.T) {
	appEscape, appRefEscape, partTag := dif, dif, dif
	appEscape.AppEscape, appRefEscape.AppRefEscape, partTag.AppTagMask = true, true, 0xfff0
	const all = mlx5.BadGuard | mlx5.BadAppTag | mlx5.BadRefTag
	for name, c := range map[string]struct {
		domain mlx5.SignatureDomain
		mask   uint8
		actual uint64
		want   mlx5.SignatureSyndrome
	}{
		"guard":                      {dif, 0xff, second ^ 1<<48, mlx5.BadGuard},
		"application tag":            {dif, 0xff, second ^ 1<<32, mlx5.BadAppTag},
		"reference tag":              {dif, 0xff, first, mlx5.BadRefTag},
		"a byte that is not checked": {dif, 0xdf, second ^ 1<<40, 0},
		"a bit that is not checked":  {partTag, 0xff, second ^ 1<<32, 0},
		"no escape":                  {dif, 0xff, 0xffff << 32, all},
		"escape":                     {appEscape, 0xff, 0xffff << 32, 0},
		"half an escape":             {appRefEscape, 0xff, 0xffff << 32, all},
		"both tags escape":           {appRefEscape, 0xff, 1<<48 - 1, 0},
	} {
		wire, got := New(&mlx5.BSF{Memory: c.domain, CheckMask: c.mask}).ToWire(nil, signed(first, c.actual), 0)
		assert.Equal(t, slices.Concat(block, block), wire, name)
		want := mlx5.SignatureError{Syndrome: c.want, Expected: second, Actual: c.actual, Offset: 1039, InMemory: true}
		if c.want == 0 {
			want = mlx5.SignatureError{}
		}
		assert.Equal(t, want, got, name)
	}
}

func TestTheFirstMismatchIsReported(t *testing.T) {
	wire := signed(first, 0)
	wire[0] = ^wire[0]
	_, got := New(&mlx5.BSF{Wire: dif, CheckMask: 0xff}).ToMemory(nil, wire, 0)
	assert.Equal(t, mlx5.SignatureError{
		Syndrome: mlx5.BadGuard, Expected: 0x99165678f0debc9a, Actual: first, Offset: 519,
	}, got)
}

func TestCopyMask(t *testing.T) {
	wire, _ := New(&mlx5.BSF{Memory: dif, Wire: dif, CopyMask: 0x21}).ToWire(nil, signed(0x1122334455667788), 0)
	assert.Equal(t, signed(0xec7d3378f0debc88), wire)
}

func TestConvertingAllocatesNothing(t *testing.T) {
	transform := New(&mlx5.BSF{Memory: dif, Wire: mlx5.SignatureDomain{Type: mlx5.SignatureCRC32C, BlockSize: 512}})
	memory, room := signed(first, second), make([]byte, 0, 2048)
	assert.Zero(t, testing.AllocsPerRun(10, func() { transform.ToWire(room, memory, 0) }))
}

// FuzzTransform holds any pair of formats to this: data comes back as it was, with
// good signatures, and any part can be converted alone.
func FuzzTransform(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		f.Add(uint8(random.Uint32()), uint8(random.Uint32()), random.Uint32(), random.Uint32(), uint16(random.Uint32()))
	}
	format := func(n uint8) mlx5.SignatureDomain {
		d := dif
		d.Type, d.BlockSize = mlx5.SignatureType(n%5), []int{512, 520, 4096, 4160, 4048}[n/5%5]
		d.SeedOnes, d.Remap = n&0x40 != 0, n&0x80 != 0
		return d
	}
	f.Fuzz(func(t *testing.T, memoryFormat, wireFormat uint8, size, offset uint32, partLen uint16) {
		data := make([]byte, size%100_000+1)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		memory, _ := New(&mlx5.BSF{Memory: format(memoryFormat)}).ToMemory(nil, data, 0)
		want, _ := New(&mlx5.BSF{Wire: format(wireFormat)}).ToWire(nil, data, 0)

		transform := New(&mlx5.BSF{Memory: format(memoryFormat), Wire: format(wireFormat), CheckMask: 0xff})
		wire, mismatch := transform.ToWire(nil, memory, 0)
		require.Zero(t, mismatch)
		require.True(t, bytes.Equal(want, wire))
		back, mismatch := transform.ToMemory(nil, wire, 0)
		require.Zero(t, mismatch)
		require.True(t, bytes.Equal(memory, back))
		require.EqualValues(t, len(wire), transform.WireLen(uint64(len(memory))))
		require.EqualValues(t, len(memory), transform.MemoryLen(uint64(len(wire))))

		// A message may also stop within a signature.
		part := Range{uint64(offset) % uint64(len(wire)), uint64(partLen)}
		cut, _ := transform.ToMemory(nil, wire[:part.Offset], 0)
		require.True(t, bytes.Equal(memory[:transform.MemoryLen(part.Offset)], cut))

		part.Len = min(part.Len, uint64(len(wire))-part.Offset)
		w, m := transform.Cover(part)
		require.Less(t, part.Offset-w.Offset, uint64(2*4160), "it reaches back no further than a block")
		within := func(b []byte, r Range) []byte { return b[r.Offset:min(r.Offset+r.Len, uint64(len(b)))] }
		alone, mismatch := transform.ToWire(nil, within(memory, m), m.Offset)
		require.Zero(t, mismatch)
		require.True(t, bytes.Equal(within(wire, part), alone[part.Offset-w.Offset:][:part.Len]))

		// It may arrive in packets of any size.
		stream, arrived := &Stream{Transform: transform}, make([]byte, len(memory))
		at := uint64(0)
		for packet := range slices.Chunk(wire, int(partLen)%5000+200) {
			placed, ok := stream.Receive(packet, at)
			require.True(t, ok)
			require.Zero(t, placed.Mismatch)
			copy(arrived[placed.Offset:], placed.Bytes)
			at += uint64(len(packet))
		}
		require.True(t, bytes.Equal(memory, arrived))
	})
}

func TestASignatureMayArriveInPieces(t *testing.T) {
	wire := signed(0x1122334455667788, second)
	for cut := 510; cut <= 522; cut++ {
		stream := NewStream(&mlx5.BSF{Memory: dif, Wire: dif, CheckMask: 0xff, CopyMask: 0xff})
		memory := make([]byte, len(wire))
		head, _ := stream.Receive(wire[:cut], 0)
		tail, ok := stream.Receive(wire[cut:], uint64(cut))
		require.True(t, ok)
		copy(memory, head.Bytes)
		copy(memory[tail.Offset:], tail.Bytes)
		assert.Equal(t, wire, memory, "cut at %d", cut)
		assert.NotZero(t, head.Mismatch.Syndrome|tail.Mismatch.Syndrome, "cut at %d", cut)
	}
}

func TestABlockCannotBeEnteredInItsMiddle(t *testing.T) {
	stream := NewStream(&mlx5.BSF{Wire: dif})
	for block := range uint64(MaxOpenBlocks + 1) {
		_, ok := stream.Receive(make([]byte, 100), block*520)
		require.True(t, ok)
	}
	for offset, want := range map[uint64]bool{100: false, 520 + 100: true, 2*520 + 99: false} {
		_, ok := stream.Receive([]byte{1}, offset)
		assert.Equal(t, want, ok, "at %d", offset)
	}
}
