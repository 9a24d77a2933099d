package nic

import (
	"encoding/binary"
	"errors"
	"math"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/tap"
)

// No system call comes with a doorbell, so the card must keep looking. It spins
// just after it had work, and then naps for a share of the time it has been idle.
const (
	spinFor    = 20 * time.Microsecond
	napShare   = 8
	longestNap = 4 * time.Millisecond
	// congestedNap is the wait before packets are offered to a full link again.
	congestedNap = 50 * time.Microsecond

	forever time.Duration = math.MaxInt64
)

// runner is the state of the thread that steps a fabric in real time.
type runner struct {
	linkFD, wakeFD int
	done           chan struct{}
	closed         bool

	lastBusy    time.Duration
	asleepUntil time.Duration // 0 while it is awake
	// stirred says that a program is active, or that the runner stands aside
	// for one: the next Unlock must wake it.
	stirred bool

	// changed is closed by the next Unlock, for those who wait on a virtual clock.
	changed chan struct{}
}

// Start connects the fabric to link, which it closes in the end, and sets the
// card going. It comes before any other use of the lock.
func (f *Fabric) Start(link tap.Link) error {
	r, info := &f.runner, link.Info()
	f.link, f.Window, r.linkFD = link, info.Window, info.FD
	if f.config.Virtual {
		return nil
	}
	var err error
	if r.wakeFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return errors.Join(err, link.Close())
	}
	r.done = make(chan struct{})
	go f.run()
	return nil
}

// Close sends what is still owed, fails every device and closes the link. It
// takes the lock.
func (f *Fabric) Close() error {
	r := &f.runner
	f.Lock()
	if r.closed {
		f.Unlock()
		return nil
	}
	f.Settle()
	for _, d := range f.devices {
		d.halt(errShutDown.Because("%s has been shut down", d.Name))
	}
	r.closed, r.stirred = true, true
	f.Unlock()
	if r.done == nil {
		return f.link.Close()
	}
	<-r.done
	return errors.Join(unix.Close(r.wakeFD), f.link.Close())
}

func (f *Fabric) run() {
	r := &f.runner
	defer close(r.done)
	// The Go runtime rounds short sleeps up to a millisecond, and the kernel adds
	// 50 µs unless the thread says otherwise. The thread ends with the goroutine.
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0) // only latency depends on it

	fds := []unix.PollFd{{Fd: int32(r.wakeFD), Events: unix.POLLIN}, {Fd: int32(r.linkFD), Events: unix.POLLIN}}
	for {
		f.mu.Lock()
		if r.asleepUntil = 0; r.closed {
			f.mu.Unlock()
			return
		}
		f.tick()
		nap := f.planNap(f.step())
		f.mu.Unlock()
		if nap > 0 {
			r.sleep(fds, nap)
		}
	}
}

// planNap returns how long the runner may sleep.
func (f *Fabric) planNap(busy bool) time.Duration {
	r, now := &f.runner, f.Timers.Now()
	if busy || r.stirred {
		f.tick()
		now = f.Timers.Now()
		r.lastBusy, r.stirred = now, false
	}
	until, idle := forever, now-r.lastBusy
	switch {
	case f.waiters.Load() > 0:
		// A Go mutex lets a thread that spins take it back for a millisecond.
		until, r.stirred = now+congestedNap, true
	case busy:
		return 0
	case f.congested():
		until = now + congestedNap
	case len(f.registers) == 0:
	case idle < spinFor:
		return 0
	default:
		until = now + min(idle/napShare, longestNap)
	}
	if due, ok := f.Timers.Next(); ok && !r.stirred {
		until = min(until, due)
	}
	if r.asleepUntil = until; until == forever {
		return forever
	}
	return until - now
}

func (r *runner) sleep(fds []unix.PollFd, nap time.Duration) {
	timeout := new(unix.NsecToTimespec(int64(nap)))
	if nap == forever {
		timeout = nil
	}
	// Any failure, like EINTR, is an early end to the nap.
	if n, _ := unix.Ppoll(fds, timeout, nil); n > 0 && fds[0].Revents != 0 {
		var count [8]byte
		_, _ = unix.Read(r.wakeFD, count[:])
	}
}

// rouse wakes whoever steps the fabric, if the holder of the lock has left work.
func (f *Fabric) rouse() {
	r := &f.runner
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
	if r.asleepUntil == 0 {
		return
	}
	if due, ok := f.Timers.Next(); r.stirred || f.Busy() || f.congested() || ok && due < r.asleepUntil {
		var one [8]byte
		binary.NativeEndian.PutUint64(one[:], 1)
		_, _ = unix.Write(r.wakeFD, one[:]) // it fails only if it is readable already
		r.asleepUntil = 0
	}
}
