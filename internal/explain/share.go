package explain

import (
	"os"
	"sync"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/task"
)

// Share is a daemon's kernel as one attached run uses it. It learns which
// processes are that run's, as they open its devices.
type Share struct {
	task.Kernel
	pids sync.Map
}

// Driver implements task.Kernel.
func (s *Share) Driver(node string) task.Driver { return notingDriver{s.Kernel.Driver(node), s} }

type notingDriver struct {
	task.Driver
	share *Share
}

func (d notingDriver) Open(p *task.Process) (task.File, *os.File, error) {
	d.share.pids.Store(p.PID, true)
	return d.Driver.Open(p)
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
