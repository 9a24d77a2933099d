package mem

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// twoPieces returns a guest with two adjacent pages at 0x10000, in the reverse order of their file.
func twoPieces(t *testing.T) (g *Guest, fd int) {
	fd, err := unix.MemfdCreate("ram", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	require.NoError(t, unix.Ftruncate(fd, 2*int64(pageSize)))
	g = new(Guest)
	t.Cleanup(func() {
		g.Unmap(0, math.MaxUint64)
		assert.Zero(t, g.mapped)
		assert.NoError(t, unix.Close(fd))
	})
	page := uint64(pageSize)
	require.NoError(t, g.Map(GuestFile{FD: fd, Addr: 0x10000 + page, Size: page, Writable: true}))
	require.NoError(t, g.Map(GuestFile{FD: fd, Addr: 0x10000, Offset: page, Size: page, Writable: true}))
	return g, fd
}

func TestGuestReachesOnlyItsMemory(t *testing.T) {
	g, fd := twoPieces(t)
	page := uint64(pageSize)
	_, err := g.Write([]Span{{0x10000 + page - 2, []byte("abcd")}})
	require.NoError(t, err)
	start := make([]byte, 2)
	_, err = unix.Pread(fd, start, 0)
	require.NoError(t, err)
	assert.Equal(t, "cd", string(start))

	for _, addr := range []uint64{0, 0xffff, 0x10000 + 2*page - 1, math.MaxUint64} {
		done, err := g.Read([]Span{{0x10000, start}, {addr, start}})
		assert.Equal(t, 1, done)
		assert.ErrorIs(t, err, ErrOutsideGuest, "%#x", addr)
		assert.ErrorIs(t, g.Check(addr, 2, false), ErrOutsideGuest)
	}

	assert.ErrorIs(t, g.Map(GuestFile{FD: fd, Addr: 0x10000 - page, Size: 2 * page}), unix.EEXIST)
	assert.ErrorIs(t, g.Map(GuestFile{FD: fd, Addr: -page, Size: 2 * page}), unix.EINVAL)
	assert.ErrorIs(t, g.Map(GuestFile{FD: fd, Addr: 1 << 50, Size: 1 << 46}), unix.ENOSPC)
	require.NoError(t, g.Map(GuestFile{FD: fd, Size: page}))
	_, err = g.Write([]Span{{0, start}})
	assert.ErrorIs(t, err, ErrReadOnly)
}

func TestGuestOutlivesAShrinkingFile(t *testing.T) {
	g, fd := twoPieces(t)
	require.NoError(t, unix.Ftruncate(fd, int64(pageSize)))
	spans := []Span{{0x10000 + uint64(pageSize), make([]byte, 8)}, {0x10000, make([]byte, 3000)}}
	for _, move := range []func([]Span) (int, error){g.Read, g.Write} {
		done, err := move(spans)
		assert.Equal(t, 1, done)
		assert.ErrorIs(t, err, ErrNoPages)
	}
}

func TestPagesLieEndToEnd(t *testing.T) {
	var heap Heap
	memory := make([]byte, 64)
	base := heap.Map(memory)
	p := NewPages(&heap, []uint64{base + 32, base | 3}, 4)

	_, err := p.Write([]Span{{PagesBase + 14, []byte("abcd")}, {base + 60, []byte("e")}})
	require.NoError(t, err)
	assert.Equal(t, "ab cd e", string(memory[46:48])+" "+string(memory[:2])+" "+string(memory[60:61]))
	assert.NoError(t, p.Check(PagesBase, 32, true))
	assert.ErrorIs(t, p.Check(PagesBase+1, 32, true), ErrUnmapped)
}
