package launch

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// changeDir is the one call that cannot be made on a program's behalf. The
// program makes it, on a path that we have swapped in its memory, and a ptrace
// stop holds it on the way back until its own path is in place again.
func changeDir(l *lookup) reply {
	return l.with(unix.O_PATH|unix.O_DIRECTORY, func(dir int) reply {
		memory, err := os.OpenFile(procPath(l.thread(), "mem"), os.O_RDWR, 0)
		if err != nil {
			return fail(err)
		}
		defer memory.Close()
		addr := int64(l.args[l.pathArg])
		detour := []byte(procPath(os.Getpid(), "fd/"+strconv.Itoa(dir)) + "\x00")
		original := make([]byte, len(detour))
		if _, err := memory.ReadAt(original, addr); err != nil {
			return fail(unix.EFAULT)
		}

		runtime.LockOSThread() // a tracer is a thread
		defer runtime.UnlockOSThread()
		if err := unix.PtraceSeize(l.thread()); err != nil {
			return fail(unix.EACCES) // a debugger has it
		}
		r := proceed
		if err := unix.PtraceInterrupt(l.thread()); err != nil {
			r = fail(err)
		} else if _, err := memory.WriteAt(detour, addr); err != nil {
			r = fail(unix.EFAULT)
		}
		l.send(r)
		if awaitTraceStop(l.thread()) {
			_, _ = memory.WriteAt(original, addr) // these two fail only if it was killed
			_ = unix.PtraceDetach(l.thread())
		}
		return replied
	})
}

// awaitTraceStop reports whether the thread stopped rather than died. It does
// not use wait, which the reaper would race.
func awaitTraceStop(tid int) bool {
	for {
		if _, err := unix.PtraceGetEventMsg(tid); !errors.Is(err, unix.ESRCH) {
			return true
		}
		if procField(tid, "status", "TracerPid") != strconv.Itoa(unix.Gettid()) {
			return false
		}
		time.Sleep(50 * time.Microsecond)
	}
}
