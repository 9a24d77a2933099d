package explain

import (
	"context"
	"os"
	"sync"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/task"
)

// Share is a daemon's kernel as one attached run uses it. It learns which
// processes are that run's, as they open and use its devices.
type Share struct {
	task.Kernel
	// OnProcess, if set, is told of each before its first call, and may refuse that.
	OnProcess func(pid int) error

	pids sync.Map
}

// Driver implements task.Kernel.
func (s *Share) Driver(node string) task.Driver { return notingDriver{s.Kernel.Driver(node), s} }

type notingDriver struct {
	task.Driver
	share *Share
}

func (d notingDriver) Open(p *task.Process) (task.File, *os.File, error) {
	if err := d.share.note(p.PID); err != nil {
		return nil, nil, err
	}
	file, handle, err := d.Driver.Open(p)
	return notingFile{file, d.share}, handle, err
}

// notingFile learns of the forked children that use their parent's descriptors.
type notingFile struct {
	task.File
	share *Share
}

func (f notingFile) Call(ctx context.Context, p *task.Process, c task.Call) task.Result {
	if err := f.share.note(p.PID); err != nil {
		return task.Result{Errno: syscall.EIO}
	}
	return f.File.Call(ctx, p, c)
}

func (s *Share) note(pid int) error {
	if s.OnProcess != nil && !s.has(pid) {
		if err := s.OnProcess(pid); err != nil {
			return err
		}
	}
	s.pids.Store(pid, true)
	return nil
}

func (s *Share) has(pid int) bool {
	_, ok := s.pids.Load(pid)
	return ok
}

// Concerns reports whether a record, from a subscription with Echoes, is for the
// run to show.
func (s *Share) Concerns(r *Record) bool {
	broke := r.Kind == string(diag.AsyncError)
	switch {
	case r.PID == 0:
		return broke || r.Type == Missed
	case r.Echo:
		// The requester tells all of it, but in another terminal.
		return s.has(r.PID) && broke && r.Outcome != diag.QPFatal.String() && !s.has(r.Peer.PID)
	}
	return s.has(r.PID)
}
