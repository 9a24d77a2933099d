package fabric

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A sleeper takes the runner's naps, which a packet or a call to wake ends early.
//
// Go's timers round up to a millisecond, so it sleeps in a system call. But the
// runtime watches a goroutine there, which triples what an idle card costs. So
// it spends long naps in the runtime's poller, on a timer of the kernel's.
type sleeper struct {
	wakers [2]unix.PollFd // an eventfd, and the link
	timer  int
	all    *os.File // an epoll instance with those three
	allFD  int
	poller syscall.RawConn

	inPoller        bool // it may still be watching the wakers
	tendAt          time.Duration
	sparesProcessor bool // the runtime has more than one
}

const (
	// briefNap is the longest that is hidden from the runtime.
	briefNap = 100 * time.Microsecond
	// longNap is the shortest that is spent in the poller.
	longNap = 500 * time.Microsecond
)

func newSleeper(linkFD int) (*sleeper, error) {
	event, err1 := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	timer, err2 := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	all, err3 := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	err := errors.Join(err1, err2, err3, unix.SetNonblock(all, true))
	for _, fd := range []int{event, timer, linkFD} {
		if fd >= 0 && err == nil {
			err = unix.EpollCtl(all, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT})
		}
	}
	s := &sleeper{
		wakers: [2]unix.PollFd{{Fd: int32(event), Events: unix.POLLIN}, {Fd: int32(linkFD), Events: unix.POLLIN}},
		timer:  timer, allFD: all, all: os.NewFile(uintptr(all), "epoll"), sparesProcessor: runtime.GOMAXPROCS(0) > 1,
	}
	if err == nil {
		s.poller, err = s.all.SyscallConn()
	}
	if err != nil {
		_ = s.close() // some of it was never open
		return nil, err
	}
	return s, nil
}

func (s *sleeper) eventFD() int { return int(s.wakers[0].Fd) }

func (s *sleeper) close() error {
	return errors.Join(unix.Close(s.eventFD()), unix.Close(s.timer), s.all.Close())
}

func (s *sleeper) wake() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(s.eventFD(), one[:]) // it fails only if it is readable already
}

// tendRuntime comes before each nap, however short. It lets the runtime schedule in two cases.
//
// The runtime preempts a goroutine that has run for 10 ms, and its monitor then wakes fifty times
// over, on a core that the card needs. And the thread that took the runner from the poller no
// longer watches the process's sockets, which would go unread for 10 ms.
func (s *sleeper) tendRuntime(now, nap time.Duration) {
	const every = 8 * time.Millisecond
	switch {
	case nap >= longNap && nap != forever:
		s.tendAt = now
	case now >= s.tendAt:
		s.tendAt = now + every
		runtime.Gosched()
	}
}

// sleep takes any failure, like EINTR, as an early end to the nap.
func (s *sleeper) sleep(nap time.Duration) {
	timeout := new(unix.NsecToTimespec(int64(nap)))
	switch {
	case nap == forever:
		timeout = nil
	case nap >= longNap:
		if !s.sleepInPoller(*timeout) {
			return
		}
		*timeout = unix.Timespec{}
	default:
		// The kernel adds 50 µs unless the thread, whichever it now is, says otherwise.
		_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, 1, 0)
	}
	s.leavePoller()
	if s.poll(timeout) > 0 && s.wakers[0].Revents != 0 {
		var count [8]byte
		_, _ = unix.Read(s.eventFD(), count[:])
	}
}

// poll returns how many of the wakers are ready within a timeout.
//
// The runtime takes the processor from a goroutine that it sees in a system call, and its
// monitor then wakes fifty times over. So a brief nap is hidden from it, unless other
// goroutines would have no processor meanwhile.
func (s *sleeper) poll(timeout *unix.Timespec) int {
	if timeout == nil || timeout.Nano() > int64(briefNap) || !s.sparesProcessor {
		n, _ := unix.Ppoll(s.wakers[:], timeout, nil)
		return n
	}
	n, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&s.wakers)), uintptr(len(s.wakers)),
		uintptr(unsafe.Pointer(timeout)), 0, 0, 0)
	return int(n)
}

// sleepInPoller makes only raw system calls, which the runtime does not see.
func (s *sleeper) sleepInPoller(nap unix.Timespec) (woken bool) {
	_ = unix.TimerfdSettime(s.timer, 0, &unix.ItimerSpec{Value: nap}, nil)
	s.watch(unix.EPOLLIN, int32(s.timer), s.wakers[0].Fd, s.wakers[1].Fd)
	s.inPoller = true
	var first unix.EpollEvent
	_ = s.poller.Read(func(all uintptr) bool {
		n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, all, uintptr(unsafe.Pointer(&first)), 1, 0, 0, 0)
		return n != 0
	})
	return int(first.Fd) != s.timer
}

// leavePoller ends the watch on the wakers. Otherwise each packet would wake a thread of the
// runtime's too, and that would take the core from the runner.
func (s *sleeper) leavePoller() {
	if s.inPoller {
		s.inPoller = false
		s.watch(0, s.wakers[0].Fd, s.wakers[1].Fd)
	}
}

// watch has the poller report each descriptor at most once, for events.
func (s *sleeper) watch(events uint32, fds ...int32) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.EpollCtl(s.allFD, unix.EPOLL_CTL_MOD, int(fd),
				&unix.EpollEvent{Events: events | unix.EPOLLONESHOT, Fd: fd})
		}
	}
}
