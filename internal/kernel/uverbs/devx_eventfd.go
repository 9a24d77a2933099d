package uverbs

import (
	"encoding/binary"
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/quota"
)

var (
	errNotEventFD      = &diag.Reason{Name: "not_an_eventfd", Errno: syscall.EBADF}
	errEventFDWithheld = &diag.Reason{
		Name: "eventfd_out_of_reach", Errno: syscall.EPERM,
		Fix: "use a plain rxed run, or give the daemon CAP_SYS_PTRACE, or subscribe with a cookie",
	}
)

// An eventCounter is our copy of a program's eventfd. The methods of nil do nothing.
type eventCounter struct {
	file        *os.File
	descriptors *quota.Descriptors // against which file counts
	holders     atomic.Int32
	pending     atomic.Uint64
}

// eventCounter returns the caller's eventfd, held once, or nil. An eventfd cannot be
// opened through /proc, so it is copied as a debugger would.
func (r *request) eventCounter(fd int) *eventCounter {
	if r.err != nil {
		return nil
	}
	if err := r.proc.Descriptors.Take(1); err != nil {
		r.fail(err)
		return nil
	}
	file, err := copyEventFD(r.proc.PID, fd)
	if err != nil {
		r.proc.Descriptors.Return(1)
		r.fail(err)
		return nil
	}
	c := &eventCounter{file: file, descriptors: r.proc.Descriptors}
	c.hold()
	return c
}

func copyEventFD(pid, fd int) (*os.File, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, errEventFDWithheld.Because("rxed cannot open the process: %v", err)
	}
	defer unix.Close(process)
	ours, err := unix.PidfdGetfd(process, fd, 0)
	switch {
	case errors.Is(err, unix.EBADF):
		return nil, errNotEventFD.Because("fd is %d, which is not open", fd)
	case err != nil:
		return nil, errEventFDWithheld.Because("rxed cannot copy the program's descriptor %d: %v", fd, err)
	}
	if kind, _ := os.Readlink(ownFD(ours)); kind != "anon_inode:[eventfd]" {
		unix.Close(ours)
		return nil, errNotEventFD.Because("fd is %d, which is not an eventfd", fd)
	}
	return os.NewFile(uintptr(ours), "eventfd"), nil
}

func (c *eventCounter) hold() {
	if c != nil {
		c.holders.Add(1)
	}
}

func (c *eventCounter) release() {
	if c != nil && c.holders.Add(-1) == 0 {
		c.file.Close()
		c.descriptors.Return(1)
	}
}

// add counts one event. Writing blocks if the program has filled the counter, so it is
// left to a goroutine, of which there is at most one.
func (c *eventCounter) add() {
	if c.pending.Add(1) > 1 {
		return
	}
	go func() {
		for n := c.pending.Load(); n > 0; n = c.pending.Add(-n) {
			_, _ = c.file.Write(binary.NativeEndian.AppendUint64(nil, n)) // it fails only once it is closed
		}
	}()
}
