package mem_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/nic/mem"
)

// open names the process by pid, or by none, which leaves only /proc/PID/mem.
func open(t *testing.T, target, pid int) *mem.Process {
	t.Helper()
	dir, err := os.Open("/proc/" + strconv.Itoa(target))
	require.NoError(t, err)
	file, err := os.OpenFile(dir.Name()+"/mem", os.O_RDWR, 0)
	require.NoError(t, err)
	p := mem.NewProcess(pid, dir, file)
	t.Cleanup(p.Release)
	return p
}

func mapPages(t *testing.T, n int) (b []byte, addr uint64) {
	t.Helper()
	b, err := unix.Mmap(-1, 0, n*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(b)) })
	return b, uint64(uintptr(unsafe.Pointer(&b[0])))
}

// randomSpans favours spans that continue, overlap or share a page with the last.
func randomSpans(random *rand.Rand, base uint64, size int) []mem.Span {
	spans, at := make([]mem.Span, 1+random.IntN(1<<random.IntN(12))), 0
	for i := range spans {
		n := random.IntN(1 << random.IntN(13))
		if random.IntN(3) == 0 || at+n > size {
			at = random.IntN(size - n)
		}
		spans[i] = mem.Span{Addr: base + uint64(at), Data: bytes.Repeat([]byte{byte(random.Int())}, n)}
		at += n
	}
	return spans
}

func TestMergedTransfersMatchPlainCopies(t *testing.T) {
	memory, addr := mapPages(t, 8)
	var heap mem.Heap
	for name, at := range map[string]struct {
		mem.Space
		base uint64
	}{
		"process_vm": {open(t, os.Getpid(), os.Getpid()), addr},
		"file":       {open(t, os.Getpid(), 0), addr},
		"heap":       {&heap, heap.Map(memory)},
	} {
		random, model := rand.New(rand.NewPCG(3, 4)), bytes.Clone(memory)
		for range 60 {
			spans := randomSpans(random, at.base, len(memory))
			for _, s := range spans {
				copy(model[s.Addr-at.base:], s.Data)
			}
			n, err := at.Write(spans)
			require.NoError(t, err, name)
			require.Len(t, spans, n, name)
			require.True(t, bytes.Equal(model, memory), name)

			spans = randomSpans(random, at.base, len(memory))
			_, err = at.Read(spans)
			require.NoError(t, err, name)
			for _, s := range spans {
				require.True(t, bytes.HasPrefix(model[s.Addr-at.base:], s.Data), name)
			}
		}
	}
}

func TestCheckSeesWhatCannotBePinned(t *testing.T) {
	memory, addr := mapPages(t, 3)
	p, page := open(t, os.Getpid(), os.Getpid()), uint64(os.Getpagesize())
	require.NoError(t, unix.Mprotect(memory[page:2*page], unix.PROT_READ))
	require.NoError(t, unix.Mprotect(memory[2*page:], unix.PROT_NONE))

	require.NoError(t, p.Check(addr, page, true))
	require.NoError(t, p.Check(addr, 2*page, false))
	require.ErrorIs(t, p.Check(addr, page+1, true), mem.ErrReadOnly)
	require.ErrorIs(t, p.Check(addr, 2*page+1, false), mem.ErrUnmapped)
	require.ErrorIs(t, p.Check(addr, -page, false), mem.ErrUnmapped)
}

func TestABatchGoesOnPastALostWrite(t *testing.T) {
	memory, addr := mapPages(t, 1)
	p := open(t, os.Getpid(), os.Getpid())
	var b mem.Batch
	b.Add(p, addr, []byte("a"))
	b.Add(p, 8, []byte("b"))
	b.AddLast(p, addr+1, []byte("c"))

	var lost []string
	b.Write(func(_ int, s mem.Span, err error) { lost = append(lost, string(s.Data)+" "+err.Error()) })
	assert.Equal(t, []string{"b not mapped"}, lost)
	assert.Equal(t, "ac", string(memory[:2]))
}

func TestAnExitIsNotAFault(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "60")
	require.NoError(t, child.Start())
	p := open(t, child.Process.Pid, child.Process.Pid)
	assert.False(t, p.Gone())

	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	assert.True(t, p.Gone())
	_, err := p.Read([]mem.Span{{Addr: 1 << 20, Data: make([]byte, 1<<16)}})
	assert.ErrorIs(t, err, mem.ErrGone)
}

func TestUnmappedHeapIsOutOfReach(t *testing.T) {
	var heap mem.Heap
	var addrs []uint64
	for range 10 {
		addrs = append(addrs, heap.Map(make([]byte, 100)))
	}
	for i, addr := range addrs {
		require.NoError(t, heap.Check(addr, 100, true))
		require.ErrorIs(t, heap.Check(addr, 101, true), mem.ErrUnmapped)
		heap.Unmap(addr)
		require.ErrorIs(t, heap.Check(addrs[i/2], 1, true), mem.ErrUnmapped)
	}
}
