package launch

import (
	"time"

	"golang.org/x/sys/unix"
)

// spareReceivers is how many goroutines stay to wait. Each call wakes them all.
const spareReceivers = 2

// receive serves calls on the thread that the kernel woke, since passing one to
// another thread costs more than most calls do.
func (s *supervisor) receive() {
	var poller poller
	for c := s.listener.next(); c != nil; c = s.listener.next() {
		// Most calls on paths are not ours, and take a microsecond.
		if !s.trapsPaths[c.number] {
			s.expectToBlock(c)
		}
		s.answer(c)
		switch {
		case !c.mayBlock:
			s.listener.wakeOnThisCPU(false)
			poller.await(s.listener)
		case s.receivers.Load() >= spareReceivers:
			return
		default:
			s.receivers.Add(1)
		}
	}
}

func (s *supervisor) addReceiver() {
	s.receivers.Add(1)
	go s.receive()
}

// expectToBlock sees to it that another goroutine receives while c is served. A
// call that nobody has received is open to signals.
func (s *supervisor) expectToBlock(c *call) {
	if c.mayBlock {
		return
	}
	c.mayBlock = true
	s.listener.wakeOnThisCPU(true)
	if s.receivers.Add(-1) == 0 {
		s.addReceiver()
	}
}

// A poller waits for the next call without sleeping.
//
// A compiler looks up thousands of paths in a burst. A receiver that sleeps between
// them is woken on the caller's processor, and the compilers of a parallel build
// then gather on one while the others idle. One that polls stays where it is.
type poller struct {
	// credit rises with each call, and falls when yielding gives the processor away
	// for a whole time slice. On a busy machine that keeps calls waiting, so a
	// poller without credit sleeps at once.
	credit int
}

func (p *poller) await(l *listener) {
	const (
		patience, timeSlice = 30 * time.Microsecond, time.Millisecond
		maxCredit, penalty  = 2048, 256
	)
	p.credit = min(p.credit+1, maxCredit)
	if p.credit <= 0 {
		return
	}
	start := time.Now()
	for l.poll()&unix.POLLIN == 0 && time.Since(start) < patience {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // cannot fail
	}
	if time.Since(start) > timeSlice {
		p.credit -= penalty
	}
}
