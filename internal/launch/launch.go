// Package launch runs a command whose processes see rxed's devices. It stands in
// for the part of Linux that takes a system call to a driver.
//
// Run starts this program again as a trampoline, which makes the devices' files
// appear, installs a seccomp filter and executes the command. The filter suspends
// each call that may concern a device, and the supervisor hands it to a driver or
// lets Linux carry it out. Start at Run, and then read rules.go, which lists the calls.
package launch

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/nic/mem"
)

// Files is the way in which /sys/class/infiniband and /dev/infiniband appear.
type Files string

// The ways.
const (
	Auto      Files = "auto"      // Namespace where the host allows it, else Trap
	Namespace Files = "namespace" // real files in a private mount namespace
	Trap      Files = "trap"      // system calls on paths are answered by the launcher
)

// The exit statuses of our own failures, which are those of env(1).
const (
	ExitFailed        = 125
	ExitCannotExecute = 126
	ExitNotFound      = 127
)

// filesUmask leaves the device's files readable by a command that changes its user.
const filesUmask = 0o022

// Command is a command to run. It inherits our descriptors and terminal.
type Command struct {
	Args  []string
	Env   []string
	Files Files
	// Socket is the control socket of the devices.
	Socket string
	// AnyDescriptor lets a device's descriptor have any number, as one that comes
	// from dup2 or over a socket does. Every fstat and short write is then trapped.
	AnyDescriptor bool
	// Nice is added to the niceness of each process that opens a device.
	Nice int
	// OnUnmap, if set, is told before a process that has used a device gives up pages.
	OnUnmap func(mem.Unmap)
	// Warn tells the user of something that is wrong.
	Warn func(format string, args ...any)
}

// Run runs c and returns how it ended, once its last descendant has ended too:
// without us, their trapped calls would fail. Run takes over this process's
// children, signals and inherited descriptors.
func Run(k task.Kernel, c Command) (syscall.WaitStatus, error) {
	// The command is killed when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	// A goroutine that waits for a call keeps one of Go's processors until the
	// runtime notices, and for those milliseconds the card would have none.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareReceivers)

	// Orphans must stay our descendants, or Yama shuts us out of them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	relay := newRelay()
	defer relay.close()
	inherited := inheritedDescriptors()
	devices := k.Devices()
	plan := newPlan(c.Files, devices, c.AnyDescriptor)
	plan.Unmaps = c.OnUnmap != nil
	child, err := startChild(plan, c)
	if err != nil {
		return 0, err
	}
	defer child.close()
	unix.Umask(filesUmask) // the child has the user's

	view := newView(k, c)
	defer view.close()
	if child.root != nil {
		if err := view.createIn(child.root); err != nil {
			return 0, errors.Join(err, child.abort())
		}
	}
	relay.standInFor(child.pid)
	listener, err := child.awaitListener()
	if err != nil {
		return 0, err
	}

	s := newSupervisor(k, c, devices, child.plan, listener, view)
	defer s.close()
	child.release()
	dropInherited(inherited)
	return relay.wait(c.Warn), nil
}

// inheritedDescriptors returns those past stderr that we were given for the command.
func inheritedDescriptors() []int {
	open, _ := numbersIn(os.Getpid(), "fd") // without /proc, starting the child fails too
	return slices.DeleteFunc(open, func(fd int) bool {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		return fd <= unix.Stderr || err != nil || flags&unix.FD_CLOEXEC != 0
	})
}

// dropInherited lets a pipe see its end, and a lock go, when the command closes
// its side. We keep only stderr.
func dropInherited(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	for _, fd := range []int{unix.Stdin, unix.Stdout} {
		_ = unix.Dup3(int(null.Fd()), fd, 0) // if not, the end comes when we exit
	}
}

// Probe sets up all that Run would, runs nothing, and returns the way that
// worked.
func Probe(files Files) (Files, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	child, err := startChild(newPlan(files, nil, false), Command{})
	if err != nil {
		return "", err
	}
	defer child.close()
	listener, err := child.awaitListener()
	if err != nil {
		return "", err
	}
	defer listener.close()

	p, err := task.OpenProcess(child.pid)
	if err != nil {
		return "", errors.Join(noMemoryAccess(err), child.abort())
	}
	p.Close()
	return child.plan.Files, child.abort()
}
