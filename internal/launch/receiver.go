package launch

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// spareReceivers is how many goroutines stay to wait. Each call wakes them all.
const spareReceivers = 2

// receivers is the goroutines that take calls from the listener. Each serves its
// call itself, since passing it on would cost more than most calls do.
type receivers struct {
	listener *listener
	// answer serves a call. It must call expectToBlock before anything slow, if
	// isQuick has let that be put off.
	answer  func(*call)
	isQuick func(*call) bool

	waiting atomic.Int32
	// allowed is our processors. If there is a receiver for each, freeCPUs holds
	// those to which none is pinned, and otherwise it is nil.
	allowed  unix.CPUSet
	freeCPUs chan int
}

func (rs *receivers) start() {
	if unix.SchedGetaffinity(0, &rs.allowed) == nil && rs.allowed.Count() <= spareReceivers {
		rs.freeCPUs = make(chan int, rs.allowed.Count())
		for cpu := 0; len(rs.freeCPUs) < cap(rs.freeCPUs); cpu++ {
			if rs.allowed.IsSet(cpu) {
				rs.freeCPUs <- cpu
			}
		}
	}
	for range spareReceivers {
		rs.add()
	}
}

func (rs *receivers) add() {
	rs.waiting.Add(1)
	go (&receiver{receivers: rs}).run()
}

// A receiver is one of those goroutines.
type receiver struct {
	*receivers
	// busy is set while it is not counted as waiting.
	busy     bool
	isPinned bool
	cpu      int
	// credit rises with each quick call, and falls when polling gives the processor
	// away for a whole time slice. On a busy machine that keeps calls waiting, so a
	// receiver without credit does not poll.
	credit int
}

func (r *receiver) run() {
	defer r.unpin()
	for c := r.listener.next(); c != nil; c = r.listener.next() {
		c.receiver = r
		if !r.isQuick(c) {
			r.expectToBlock()
		}
		r.answer(c)
		switch {
		case !r.busy:
			r.stayForMore()
		case r.waiting.Load() >= spareReceivers:
			return
		default:
			r.busy = false
			r.waiting.Add(1)
		}
	}
}

// expectToBlock sees to it that another goroutine receives meanwhile. A call that
// nobody has received is open to signals.
func (r *receiver) expectToBlock() {
	if r.busy {
		return
	}
	r.busy = true
	r.unpin()
	r.listener.wakeOnThisCPU(true)
	if r.waiting.Add(-1) == 0 {
		r.add()
	}
}

// stayForMore waits a little for the next call, without sleeping.
//
// A compiler looks up thousands of paths in a burst. A receiver that sleeps between
// them is woken on the caller's processor, and the compilers of a parallel build
// then gather on one while the others idle. So a reply moves its caller to the
// receiver's processor only if each processor has a receiver pinned to it.
func (r *receiver) stayForMore() {
	const (
		longestPoll, timeSlice = 30 * time.Microsecond, time.Millisecond
		maxCredit, penalty     = 2048, 256
	)
	r.pin()
	r.listener.wakeOnThisCPU(r.freeCPUs != nil)
	r.credit = min(r.credit+1, maxCredit)
	if r.credit <= 0 {
		return
	}
	start := time.Now()
	for r.listener.poll()&unix.POLLIN == 0 && time.Since(start) < longestPoll {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // cannot fail
	}
	if time.Since(start) > timeSlice {
		r.credit -= penalty
	}
}

func (r *receiver) pin() {
	if r.isPinned {
		return
	}
	select {
	case r.cpu = <-r.freeCPUs:
	default:
		return
	}
	r.isPinned = true
	runtime.LockOSThread()
	var one unix.CPUSet
	one.Set(r.cpu)
	_ = unix.SchedSetaffinity(0, &one) // it is only for speed
}

func (r *receiver) unpin() {
	if !r.isPinned {
		return
	}
	r.isPinned = false
	_ = unix.SchedSetaffinity(0, &r.allowed) // fails only if Linux has moved us itself
	runtime.UnlockOSThread()
	r.freeCPUs <- r.cpu
}
