package daemon

import (
	"context"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/task"
)

type remoteDriver struct {
	remote *Remote
	node   string
}

func (d remoteDriver) Open(p *task.Process) (task.File, *os.File, error) {
	r := d.remote
	f := &remoteFile{remote: r, id: r.newID(), released: make(chan struct{})}
	r.mu.Lock()
	if r.files != nil {
		r.files[f.id] = f
	}
	r.mu.Unlock()

	result := r.ask(context.Background(), p, order{Kind: orderOpen, ID: f.id, Node: d.node})
	if len(result.Install) != 1 {
		r.release(f.id)
		return nil, nil, fmt.Errorf("open %s: %w", d.node, result.Errno)
	}
	return f, result.Install[0].File, nil
}

// A remoteFile is a file that is open in the daemon. It outlives the daemon, and
// its calls then fail with EIO, as those on a card that has been pulled out do.
type remoteFile struct {
	remote   *Remote
	id       id
	released chan struct{}

	mu      sync.Mutex
	pipes   []eventPipe
	dropped bool
}

// An eventPipe is our own way into a pipe from which the program reads events.
type eventPipe struct {
	fd        int
	lastWords []byte
}

func (f *remoteFile) Call(ctx context.Context, p *task.Process, c task.Call) task.Result {
	r := f.remote
	result := r.ask(ctx, p, order{Kind: orderCall, ID: r.newID(), File: f.id, Call: &c})
	for _, in := range result.Install {
		if len(in.LastWords) > 0 {
			f.keepPipe(in)
		}
	}
	return result
}

// keepPipe opens the write end of the pipe whose read end is being installed. Should
// the daemon die, the launcher writes IBV_EVENT_DEVICE_FATAL there in its place.
func (f *remoteFile) keepPipe(in task.Install) {
	raw, err := in.File.SyscallConn()
	if err != nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = raw.Control(func(readEnd uintptr) { // fails only once it is closed
		if f.dropped {
			return
		}
		path := fmt.Sprintf("/proc/self/fd/%d", readEnd)
		if fd, err := unix.Open(path, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
			f.pipes = append(f.pipes, eventPipe{fd, in.LastWords})
		}
	})
}

func (f *remoteFile) dropPipes(daemonDied bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.pipes {
		if daemonDied {
			_, _ = unix.Write(p.fd, p.lastWords) // the program may have closed its end
		}
		unix.Close(p.fd)
	}
	f.pipes, f.dropped = nil, true
}

func (f *remoteFile) Released() <-chan struct{} { return f.released }

func (f *remoteFile) Close() { f.remote.tell(order{Kind: orderClose, ID: f.id}) }
