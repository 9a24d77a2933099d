package launch

import (
	"context"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// errRestart is the kernel's ERESTARTSYS. On the way to a signal's handler it
// becomes EINTR or a restart, as SA_RESTART says. With no signal pending it
// would reach the program.
const errRestart unix.Errno = 512

// How often a blocked call looks for a signal: soon at first, then seldom.
const (
	firstSignalCheck = time.Millisecond
	lastSignalCheck  = 20 * time.Millisecond
)

// untilSignal returns a context that ends when the caller has a signal to
// handle or is dead. Nothing reports either, so it polls.
func untilSignal(c *call) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	return &watchedContext{Context: ctx, watch: func() {
		defer cancel()
		for pause := firstSignalCheck; ; pause = min(2*pause, lastSignalCheck) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			if !c.waiting() || signalled(c) {
				return
			}
		}
	}}, cancel
}

// A watchedContext starts to watch when somebody first waits for it. Most calls never do.
type watchedContext struct {
	context.Context
	watch   func()
	started sync.Once
}

func (w *watchedContext) Done() <-chan struct{} {
	w.started.Do(func() { go w.watch() })
	return w.Context.Done()
}

// signalled reports whether the kernel has chosen this very thread to take a
// signal or to stop; the pending sets cannot tell that of a process's signals.
// A trapped thread sleeps interruptibly until it is so chosen, and then, since
// we have received its call, goes back to a sleep that shows as D. Under
// waitInterruptible it gives up the call instead.
func signalled(c *call) bool {
	return strings.HasPrefix(procField(c.thread(), "status", "State"), "D")
}

// sigaction is the struct of rt_sigaction(2).
type sigaction struct {
	handler, flags, restorer, mask uint64
}

const (
	sigDefault = 0
	sigIgnore  = 1
	saRestart  = 0x10000000
	sigsetSize = 8
)

// restartAfterSIGCHLD adds SA_RESTART to a handler that is being installed.
// Without it, a shell whose child exits just as it calls stat would get EINTR,
// and take the file for missing. The struct is libc's copy, on the stack.
func (s *supervisor) restartAfterSIGCHLD(c *call) reply {
	var action sigaction
	if c.read(c.args[1], bytesOf(&action)) != nil || action.handler <= sigIgnore || action.flags&saRestart != 0 {
		return proceed
	}
	if !s.guard(c) {
		return restart
	}
	action.flags |= saRestart
	// A struct that is constant stays as it is.
	err := c.write(c.args[1]+uint64(unsafe.Offsetof(action.flags)), bytesOf(&action.flags))
	if err == nil && c.tracee != nil {
		return restart // if it ran on, letting go of it would interrupt its next call
	}
	return proceed
}
