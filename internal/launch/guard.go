package launch

import (
	"errors"
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// A waitMode says what a signal does to a thread whose call we have received.
// If the thread gives the call up, it makes it again after the handler, or gets
// EINTR and returns from the function that holds the call's buffers. A verb would
// then run twice, or write its response over the program's stack.
type waitMode uint8

const (
	// waitInterruptible is that of Linux before 5.19: the thread gives up the call.
	waitInterruptible waitMode = iota
	// waitRacy is that of Linux before 6.18. The thread wakes, and waits on unless
	// it finds that we have replied meanwhile. It then drops the reply.
	waitRacy
	// waitKillable: the thread waits for the reply, unless it is killed.
	waitKillable
)

// guard makes sure that the caller will get the reply, whatever signals come. It
// precedes all that changes a device or the program. It reports whether the caller
// is still there; if not, the reply is restart.
func (s *supervisor) guard(c *call) bool {
	if c.guarded {
		return true
	}
	c.guarded = true
	c.receiver.expectToBlock()
	if s.listener.waitMode != waitInterruptible {
		return true
	}
	if !c.waiting() {
		return false
	}
	c.tracee, _ = seize(c.thread()) // a thread that a debugger has must do without
	return c.waiting()
}

// finish gives the caller its reply.
func (s *supervisor) finish(c *call, r reply) {
	switch {
	case r.sent:
	case c.tracee != nil:
		finishTraced(c, r)
	case !c.guarded || r == restart || r == proceed || s.listener.waitMode == waitKillable:
		_ = c.send(r) // the caller has been killed, or may safely call again
	case s.listener.waitMode == waitRacy:
		c.wakeAndWait()
		_ = c.send(r) // the caller may have been killed
	case errors.Is(c.send(r), unix.ENOENT) && isTraced(c.thread()):
		s.warnOnce("a signal or a debugger's stop interrupted a call of thread %d, which may now run twice\n"+
			"Before Linux 5.19, rxed cannot prevent that under a debugger or strace.", c.thread())
	}
}

// finishTraced puts the result in the thread's registers, since a reply that
// Linux accepts may yet be dropped.
func finishTraced(c *call, r reply) {
	if r == proceed {
		_ = c.send(r) // if it has left, it calls again
	}
	c.tracee.interrupt()
	if c.tracee.awaitStop() != died && r != restart && r != proceed {
		c.tracee.returnFrom(c, r)
	}
	c.tracee.detach()
}

// wakeAndWait closes the race of waitRacy. The thread wakes to install a descriptor,
// fails since no process can have that number, and goes into a wait that no signal ends.
func (c *call) wakeAndWait() { _, _ = c.install(int(c.listener.fd), math.MaxInt32, 0) }

func isTraced(tid int) bool {
	tracer := procField(tid, "status", "TracerPid")
	return tracer != "" && tracer != "0"
}

// threadLocks lets only one call of each thread be served at a time. Under
// waitInterruptible, a thread can make a call again while we still serve it.
type threadLocks struct {
	mu   sync.Mutex
	held map[int]chan struct{} // closed by unlock
}

// lock returns a function that may be called more than once.
func (l *threadLocks) lock(tid int) (unlock func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.held[tid] != nil {
		unlocked := l.held[tid]
		l.mu.Unlock()
		<-unlocked
		l.mu.Lock()
	}
	if l.held == nil {
		l.held = map[int]chan struct{}{}
	}
	l.held[tid] = make(chan struct{})
	return sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		close(l.held[tid])
		delete(l.held, tid)
	})
}
