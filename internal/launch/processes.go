package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/procfs"
)

func noMemoryAccess(err error) error {
	return advise(fmt.Errorf("cannot reach the program's memory (%w)", err),
		"The card needs ptrace access: kernel.yama.ptrace_scope must be 0 or 1, and the program must stay dumpable. "+
			"After a change of user that takes an exec, or CAP_SYS_PTRACE for rxed.")
}

// warnIfShutOut explains an error of reaching into the caller. A process that has
// ended gives the same one.
func (s *supervisor) warnIfShutOut(c *call, err error) {
	if errors.Is(err, fs.ErrPermission) && c.waiting() {
		s.warnOnce("%v", noMemoryAccess(err))
	}
}

// processes knows the programs that have used a device.
type processes struct {
	mu    sync.Mutex
	byPID map[int]*task.Process
}

// hold returns the caller's program, whose memory must be released, and whether
// this is its first use of a device.
func (ps *processes) hold(c *call) (p *task.Process, isNew bool, err error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()

	pid := c.thread()
	if ps.byPID[pid] == nil {
		if pid, err = strconv.Atoi(procField(pid, "status", "Tgid")); err != nil {
			return nil, false, unix.ESRCH
		}
	}
	p = ps.byPID[pid]
	if p != nil && p.Mem.Gone() {
		ps.forget(p) // it has called exec
		p = nil
	}
	isNew = p == nil
	if isNew {
		if p, err = ps.open(c, pid); err != nil {
			return nil, false, err
		}
	}
	p.Mem.Hold()
	return p, isNew, nil
}

func (ps *processes) open(c *call, pid int) (*task.Process, error) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	exit := os.NewFile(uintptr(fd), "pidfd")
	var p *task.Process
	err = procfs.RetryPID(pid, func() (err error) {
		p, err = task.OpenProcess(pid)
		return err
	})
	if err == nil && !c.waiting() {
		p.Close()
		err = errRestart
	}
	if err != nil {
		exit.Close()
		return nil, err
	}
	if ps.byPID == nil {
		ps.byPID = map[int]*task.Process{}
	}
	ps.byPID[pid] = p
	go func() {
		awaitReadable(exit)
		exit.Close()
		ps.mu.Lock()
		defer ps.mu.Unlock()
		ps.forget(p)
	}()
	return p, nil
}

// forget needs ps.mu.
func (ps *processes) forget(p *task.Process) {
	if ps.byPID[p.PID] == p {
		delete(ps.byPID, p.PID)
		p.Close()
	}
}

// awaitReadable waits in the runtime's poller, and so takes no thread.
func awaitReadable(f *os.File) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool { // fails only once f is closed
			for {
				if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); err == nil {
					return n > 0
				}
			}
		})
	}
}

// DefaultNice leaves a program a quarter of a core that it shares with a busy card.
// A larger step speeds the card a little, but starves programs on a busy machine.
const DefaultNice = 5

// lowerPriority lets the card outrank a program that polls for its work.
// Niceness belongs to a thread, and new threads and children inherit it.
func lowerPriority(pid, step int) {
	// The raw system call counts down from 20.
	niceness := func(tid int) int {
		priority, _ := unix.Getpriority(unix.PRIO_PROCESS, tid)
		return 20 - priority
	}
	target := niceness(0) + step
	for _, tid := range threadsOf(pid) {
		if niceness(tid) < target {
			// The thread may have ended.
			_ = procfs.RetryPID(tid, func() error { return unix.Setpriority(unix.PRIO_PROCESS, tid, target) })
		}
	}
}
