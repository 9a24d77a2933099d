package launch

import (
	"errors"
	"runtime"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/procfs"
)

// A tracee is a thread to which we have attached as a debugger does. A signal
// then stops it before any handler runs, and we can change its registers.
// Only the goroutine that seized it may use it.
type tracee struct {
	tid int
	// signal is the one that the thread stopped to take, or 0.
	signal unix.Signal
}

// seize attaches to a thread, and lets it run on. That fails if a debugger has it.
func seize(tid int) (*tracee, error) {
	runtime.LockOSThread() // a tracer is a thread
	err := procfs.RetryPID(tid, func() error { return ptrace(unix.PTRACE_SEIZE, tid, unix.PTRACE_O_TRACESYSGOOD) })
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	return &tracee{tid: tid}, nil
}

// A stopKind says why a tracee does not run.
type stopKind uint8

const (
	died stopKind = iota
	interrupted
	atSystemCall // on its way into one, or out
	atSignal
)

// interrupt asks the thread to stop before it runs any more of the program.
func (t *tracee) interrupt() { _ = unix.PtraceInterrupt(t.tid) } // awaitStop tells if it has died

// step runs a stopped thread to the start or the end of a system call.
func (t *tracee) step() stopKind {
	_ = unix.PtraceSyscall(t.tid, 0) // awaitStop tells if it has died
	return t.awaitStop()
}

// awaitStop polls, because the relay's wait(2) may take the report of a stop.
func (t *tracee) awaitStop() stopKind {
	const firstPause, longestPause = 10 * time.Microsecond, 2 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var info unix.Siginfo
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE,
			unix.PTRACE_GETSIGINFO, uintptr(t.tid), 0, uintptr(unsafe.Pointer(&info)), 0, 0)
		if !errors.Is(errno, unix.ESRCH) {
			return t.noteStop(&info)
		}
		if pause == longestPause && procField(t.tid, "status", "TracerPid") != strconv.Itoa(unix.Gettid()) {
			return died
		}
		nap := unix.NsecToTimespec(pause.Nanoseconds())
		_ = unix.Nanosleep(&nap, nil) // Go's own timers would round it up to a millisecond
	}
}

func (t *tracee) noteStop(info *unix.Siginfo) stopKind {
	const eventShift, systemCallCode = 8, int32(unix.SIGTRAP) | 0x80
	switch {
	case info.Code>>eventShift == unix.PTRACE_EVENT_STOP:
		return interrupted
	case info.Code == systemCallCode:
		return atSystemCall
	}
	t.signal = unix.Signal(info.Signo)
	return atSignal
}

// returnFrom has a stopped thread go on as if the call had ended with r. Linux
// may have set it up to make the call again, or even begun to.
func (t *tracee) returnFrom(c *call, r reply) {
	result := r.value
	if r.errno != 0 {
		result = -int64(r.errno)
	}
	var registers unix.PtraceRegs
	if unix.PtraceGetRegs(t.tid, &registers) == nil {
		registers.SetPC(c.returnAddress)
		setResult(&registers, result)
		_ = unix.PtraceSetRegs(t.tid, &registers) // fails only if it was killed
	}
}

// detach lets a stopped thread go, to take the signal that it stopped for.
func (t *tracee) detach() {
	_ = ptrace(unix.PTRACE_DETACH, t.tid, uintptr(t.signal)) // fails only if it was killed
	runtime.UnlockOSThread()
}

// ptrace makes the requests whose data argument package unix leaves out.
func ptrace(request uintptr, tid int, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, request, uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
