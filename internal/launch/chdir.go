package launch

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// changeDir serves the one call that cannot be made on a program's behalf. We
// stop the thread, swap the path in its memory for one that leads to our
// directory, let it make the call, and put its own path back.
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
		if _, err := memory.WriteAt(original, addr); err != nil {
			return fail(unix.EFAULT)
		}

		t := l.tracee // the guard's, if it needed one
		if t == nil {
			if t, err = seize(l.thread()); err != nil {
				return fail(unix.EACCES) // a debugger has it
			}
		}
		defer t.detach()
		t.interrupt()
		_ = l.send(restart) // the interrupt may have ended the call already
		// After a signal's handler, the thread will ask again.
		if t.awaitStop() != interrupted {
			return replied
		}
		l.unlock()                          // the call comes to us once more, and proceeds
		_, _ = memory.WriteAt(detour, addr) // the writes fail only if it was killed
		if t.step() == atSystemCall {
			t.step()
		}
		_, _ = memory.WriteAt(original, addr)
		return replied
	})
}
