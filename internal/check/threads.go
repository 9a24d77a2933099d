package check

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/nic/mem"
)

// A wait for an event is a plain read or poll of a pipe, which rxed does not trap. But
// /proc shows the system call in which each thread sleeps, and its arguments.

// The ways to wait, as a finding names them.
const (
	callRead  = "ibv_get_cq_event"
	callPoll  = "poll"
	callEpoll = "epoll_wait"
)

var waitCalls = map[int]string{
	unix.SYS_READ: callRead, unix.SYS_PPOLL: callPoll, unix.SYS_EPOLL_PWAIT: callEpoll,
	unix.SYS_EPOLL_PWAIT2: callEpoll,
}

// A waiter is a thread that sleeps on a pipe.
type waiter struct{ tid, call string }

func procPath(memory *mem.Process, name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", memory.ProcDir(), name)
}

// threadsOf returns none for a process that has ended.
func threadsOf(memory *mem.Process) (tids []string) {
	entries, _ := os.ReadDir(procPath(memory, "task"))
	for _, entry := range entries {
		tids = append(tids, entry.Name())
	}
	return tids
}

// waiterOn reports whether a thread sleeps until the pipe with an inode can be read.
func waiterOn(memory *mem.Process, tid string, inode uint64) (waiter, bool) {
	text, _ := memory.ReadProcFile("task/" + tid + "/syscall") // Yama may forbid it
	words := strings.Fields(string(text))
	if len(words) < 3 {
		return waiter{}, false // it is running
	}
	number, _ := strconv.Atoi(words[0])
	w, first, second := waiter{tid, waitCalls[number]}, hex(words[1]), hex(words[2])
	if w.call == "" {
		w.call = legacyWaitCalls[number]
	}
	isPipe := func(fd int32) bool {
		target, _ := os.Readlink(procPath(memory, fmt.Sprint("fd/", fd)))
		return target == fmt.Sprintf("pipe:[%d]", inode)
	}
	switch w.call {
	case callRead:
		return w, isPipe(int32(first))
	case callPoll:
		return w, slices.ContainsFunc(polledBy(memory, first, second), isPipe)
	case callEpoll:
		return w, slices.ContainsFunc(epolledBy(memory, int32(first)), isPipe)
	}
	return w, false
}

// maxPolled bounds the descriptors that are looked at.
const maxPolled = 1024

// polledBy returns the descriptors that an array of struct pollfd waits to read.
func polledBy(memory *mem.Process, addr, n uint64) (fds []int32) {
	array := make([]unix.PollFd, min(n, maxPolled))
	raw := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(array))), len(array)*int(unsafe.Sizeof(unix.PollFd{})))
	if len(array) == 0 || memory.CopyIn(addr, raw) != nil {
		return nil
	}
	for _, p := range array {
		if p.Events&unix.POLLIN != 0 {
			fds = append(fds, p.Fd)
		}
	}
	return fds
}

// epolledBy returns the descriptors that an epoll instance waits to read.
func epolledBy(memory *mem.Process, epoll int32) (fds []int32) {
	text, _ := memory.ReadProcFile(fmt.Sprint("fdinfo/", epoll))
	for line := range strings.Lines(string(text)) {
		var fd int32
		var events uint32
		_, err := fmt.Sscanf(line, "tfd: %d events: %x", &fd, &events)
		if err == nil && events&unix.EPOLLIN != 0 && len(fds) < maxPolled {
			fds = append(fds, fd)
		}
	}
	return fds
}
