package launch

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/nic/mem"
)

// unmapRules trap the calls that can take pages from under a region. Linux carries each
// out unchanged, once Command.OnUnmap has been told.
func unmapRules() []rule {
	const placement = unix.MAP_FIXED | unix.MAP_FIXED_NOREPLACE
	advice := func(n int, call mem.UnmapCall) rule {
		return rule{unix.SYS_MADVISE, []test{equal(2, n)}, watch(wholeRange(call))}
	}
	return []rule{
		{unix.SYS_MUNMAP, nil, watch(wholeRange(mem.Munmap))},
		{unix.SYS_MMAP, []test{masked(3, placement, unix.MAP_FIXED)}, watch(wholeRange(mem.MapFixed))},
		{unix.SYS_MREMAP, nil, watch(remapped)},
		{unix.SYS_BRK, []test{{0, math.MaxUint32, 1, math.MaxUint32}}, watch(fromAddress(mem.Brk))}, // 0 only asks
		{unix.SYS_SHMDT, nil, watch(fromAddress(mem.Shmdt))},
		advice(unix.MADV_DONTNEED, mem.DontNeed),
		advice(unix.MADV_REMOVE, mem.Remove),
	}
}

// An unmapReader returns what a call with these arguments takes away, if it succeeds.
type unmapReader func(args [6]uint64) []mem.Unmap

func watch(read unmapReader) func(*supervisor, *call) reply {
	return func(s *supervisor, c *call) reply {
		pid := s.processes.knownPID(c.thread())
		if pid == 0 {
			return proceed // it has never used a device
		}
		for _, u := range read(c.args) {
			u.PID = pid
			s.command.OnUnmap(u)
		}
		return proceed
	}
}

// knownPID returns a thread's process if that has used a device, and otherwise 0.
func (ps *processes) knownPID(tid int) int {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	pid := tid
	if len(ps.byPID) > 0 && ps.byPID[pid] == nil {
		pid, _ = strconv.Atoi(procField(tid, "status", "Tgid"))
	}
	if ps.byPID[pid] == nil {
		return 0
	}
	return pid
}

func wholeRange(call mem.UnmapCall) unmapReader {
	return func(args [6]uint64) []mem.Unmap { return pagesAt(call, args[0], args[1]) }
}

func fromAddress(call mem.UnmapCall) unmapReader {
	return func(args [6]uint64) []mem.Unmap { return []mem.Unmap{{Call: call, Addr: args[0]}} }
}

// pagesAt returns nothing for a range that Linux refuses.
func pagesAt(call mem.UnmapCall, addr, n uint64) []mem.Unmap {
	if addr%uint64(os.Getpagesize()) != 0 || addr+n <= addr {
		return nil
	}
	return []mem.Unmap{{Call: call, Addr: addr, Len: n}}
}

func remapped(args [6]uint64) []mem.Unmap {
	page := uint64(os.Getpagesize())
	addr, flags, target := args[0], args[3], args[4]
	oldLen, newLen := (args[1]+page-1)/page*page, (args[2]+page-1)/page*page
	whole := pagesAt(mem.Mremap, addr, oldLen)
	switch {
	case whole == nil || newLen == 0:
		return nil
	case flags&unix.MREMAP_FIXED != 0:
		return append(whole, pagesAt(mem.Mremap, target, newLen)...)
	case flags&unix.MREMAP_DONTUNMAP != 0:
		return whole
	case newLen < oldLen:
		return pagesAt(mem.Mremap, addr+newLen, oldLen-newLen)
	case newLen > oldLen && flags&unix.MREMAP_MAYMOVE != 0:
		whole[0].NewLen = newLen
		return whole
	}
	return nil
}

// reserveHeap keeps the trampoline's runtime from mapping memory between installing the
// filter and sending its listener: nobody could answer that call.
func reserveHeap() {
	const plenty = 1 << 20
	runtime.KeepAlive(make([]byte, plenty))
	runtime.GC()
	debug.SetGCPercent(-1)
}
