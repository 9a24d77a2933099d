package launch

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// We relay the signals that one process sends another.
var (
	stopSignals = []os.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}
	// lateSignals can be caught only after the fork: until then they may be
	// ignored, as nohup leaves SIGHUP, and the command must inherit that.
	lateSignals = append([]os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGCONT}, stopSignals...)
	// earlySignals have had the Go runtime's handler from the start.
	earlySignals = append(realTimeSignals(),
		unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGALRM, unix.SIGTERM, unix.SIGWINCH, unix.SIGPWR)
)

// realTimeSignals are those above SIGRTMIN, which Go keeps for itself.
func realTimeSignals() (signals []os.Signal) {
	const rtMin, rtMax = 34, 64
	for sig := unix.Signal(rtMin + 1); sig <= rtMax; sig++ {
		signals = append(signals, sig)
	}
	return signals
}

// patience is how long we wait in silence for what the command left running.
const patience = 5 * time.Second

// A relay stands in for the command: it passes our signals on, stops when the
// command stops, and reaps the tree.
type relay struct {
	pid      int // the command's; 0 once it has ended
	status   syscall.WaitStatus
	signals  chan os.Signal
	children chan os.Signal
	catching sync.WaitGroup
	witness  *witness

	// We stop once we have been asked to and the command has stopped too. Until
	// then it may need us, to put the terminal in order.
	stopRequest unix.Signal
	stopped     bool
}

// newRelay catches signals while the trampoline starts, since each costs a round
// trip between two threads.
func newRelay() *relay {
	r := &relay{
		signals:  make(chan os.Signal, len(earlySignals)+len(lateSignals)),
		children: make(chan os.Signal, 1),
	}
	r.catching.Go(func() {
		signal.Notify(r.signals, earlySignals...)
		signal.Notify(r.children, unix.SIGCHLD)
	})
	return r
}

// standInFor returns once no signal for pid can be lost.
func (r *relay) standInFor(pid int) {
	r.pid = pid
	signal.Notify(r.signals, lateSignals...)
	signal.Ignore(unix.SIGPIPE) // a warning that nobody reads must not end the command
	r.catching.Wait()
	r.witness = startWitness()
}

// close leaves the signals caught, so that none cuts our caller's tidying short.
func (r *relay) close() { r.witness.close() }

// wait returns the command's status when the whole tree has ended.
func (r *relay) wait(warn func(string, ...any)) syscall.WaitStatus {
	var overdue <-chan time.Time
	for r.reap() {
		if r.pid == 0 && overdue == nil {
			overdue = time.After(patience)
		}
		if r.stopRequest != 0 && (r.stopped || r.pid == 0) {
			raise(r.stopRequest)
			r.stopRequest = 0
		}
		select {
		case <-r.children:
		case sig := <-r.signals:
			r.forward(sig.(unix.Signal))
		case <-overdue:
			warn("the command has ended; waiting for what it left running: %s", describe(r.orphans()))
		}
	}
	return r.status
}

// reap collects what has happened to our children, and reports whether any is left.
func (r *relay) reap() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED, nil)
		switch {
		case err != nil:
			return false
		case pid == 0:
			return true
		case pid != r.pid: // an orphan or a tracee
		case status.Exited() || status.Signaled():
			r.pid, r.status = 0, status
		default:
			// We hear of a tracee's stops too. Only job control's show as T.
			r.stopped = status.Stopped() && strings.HasPrefix(procField(pid, "status", "State"), "T")
		}
	}
}

func (r *relay) forward(sig unix.Signal) {
	switch {
	case slices.Contains(stopSignals, os.Signal(sig)):
		r.stopRequest = sig
	case sig == unix.SIGCONT:
		r.stopRequest = 0
	}
	targets := []int{r.pid}
	if r.pid == 0 {
		targets = r.orphans()
	}
	toGroup := r.witness.saw(sig)
	for _, pid := range targets {
		if group, _ := unix.Getpgid(pid); !toGroup || group != unix.Getpgrp() {
			_ = unix.Kill(pid, sig) // it is ours until we reap it, but may have changed its user
		}
	}
}

func (r *relay) orphans() []int { return slices.DeleteFunc(childrenOf(os.Getpid()), r.witness.is) }

func describe(pids []int) string {
	const most = 5
	var names []string
	for _, pid := range pids[:min(len(pids), most)] {
		names = append(names, fmt.Sprintf("%q (pid %d)", procField(pid, "status", "Name"), pid))
	}
	if len(pids) > most {
		names = append(names, fmt.Sprintf("and %d more", len(pids)-most))
	}
	return strings.Join(names, ", ")
}

// Exit ends this process as the command ended.
func Exit(status syscall.WaitStatus) {
	if !status.Signaled() {
		os.Exit(status.ExitStatus())
	}
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // our core would overwrite the command's
	raise(status.Signal())
	// A container's first process cannot be killed from inside.
	const shellSignalBase = 128
	os.Exit(shellSignalBase + int(status.Signal()))
}

// raise takes a signal's default action, which the Go runtime never does for
// most of them.
func raise(sig unix.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var previous sigaction
	setAction(sig, &sigaction{handler: sigDefault}, &previous)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig) // cannot fail
	setAction(sig, &previous, nil)
}

func setAction(sig unix.Signal, action, previous *sigaction) {
	// It fails for SIGKILL, which needs no help.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION,
		uintptr(sig), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(previous)), sigsetSize, 0, 0)
}
