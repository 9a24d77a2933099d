package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

// What one launcher may have at a time.
const (
	maxProcesses = 4096
	maxOpenFiles = 16384
	maxCalls     = 8192
)

// A session is the daemon's side of an attached launcher.
type session struct {
	conn   *conn
	kernel task.Kernel
	nodes  map[string]uint64
	log    *slog.Logger

	ctx       context.Context
	work      sync.WaitGroup
	processes map[id]*task.Process

	mu    sync.Mutex
	files map[id]task.File
	calls map[id]context.CancelFunc
}

func (s *Server) attach(c *conn, log *slog.Logger) error {
	devices := s.kernel.Devices()
	if err := c.send(response[[]sysfs.Device]{Result: &devices}); err != nil {
		return err
	}
	log.Info("attached")
	defer log.Info("detached")

	ctx, cancel := context.WithCancel(context.Background())
	ses := &session{
		conn: c, kernel: s.kernel, nodes: sysfs.Nodes(len(devices)), log: log, ctx: ctx,
		processes: map[id]*task.Process{}, files: map[id]task.File{}, calls: map[id]context.CancelFunc{},
	}
	defer ses.close(cancel)
	for {
		var o order
		err := c.receive(&o)
		if err == nil {
			err = ses.obey(o)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *session) close(cancel context.CancelFunc) {
	_ = s.conn.socket.SetWriteDeadline(time.Now().Add(time.Second)) // fails only once it is closed
	cancel()
	s.work.Wait()
	for _, f := range s.files {
		f.Close()
	}
	for _, p := range s.processes {
		p.Close()
	}
}

func (s *session) obey(o order) error {
	switch o.Kind {
	case orderProcess:
		return s.addProcess(o)
	case orderExit:
		if p := s.processes[o.ID]; p != nil {
			delete(s.processes, o.ID)
			p.Close()
		}
	case orderOpen:
		return s.open(o)
	case orderCall:
		return s.call(o)
	case orderCancel:
		if cancel := lookup(&s.mu, s.calls, o.ID); cancel != nil {
			cancel()
		}
	case orderClose:
		if f := lookup(&s.mu, s.files, o.ID); f != nil {
			f.Close()
		}
	default:
		return fmt.Errorf("%w: no order is called %.64q", errMalformed, o.Kind)
	}
	return nil
}

func lookup[V any](mu *sync.Mutex, m map[id]V, key id) V {
	mu.Lock()
	defer mu.Unlock()
	return m[key]
}

// addProcess drops a process past the limit, whose calls are then refused.
func (s *session) addProcess(o order) error {
	if s.processes[o.ID] != nil {
		return errReused(o)
	}
	files, err := s.conn.take(2)
	if err != nil {
		return err
	}
	if len(s.processes) == maxProcesses {
		closeAll(files)
		return nil
	}
	s.processes[o.ID] = task.NewProcess(o.PID, files[0], files[1])
	return nil
}

func errReused(o order) error {
	return fmt.Errorf("%w: %s reuses the ID %d", errMalformed, o.Kind, o.ID)
}

func (s *session) refuse(o order, errno unix.Errno) error {
	return s.conn.send(answer{ID: o.ID, Errno: errno})
}

func (s *session) open(o order) error {
	s.mu.Lock()
	reused, full := s.files[o.ID] != nil, len(s.files) == maxOpenFiles
	s.mu.Unlock()
	p := s.processes[o.Process]
	switch {
	case reused:
		return errReused(o)
	case s.nodes[o.Node] == 0:
		return s.refuse(o, unix.ENXIO)
	case p == nil || full:
		return s.refuse(o, unix.ENFILE)
	}
	f, handle, err := s.kernel.Driver(o.Node).Open(p)
	if err != nil {
		return s.refuse(o, diag.Errno(err))
	}
	defer handle.Close()
	s.log.Debug("opened", "node", o.Node, "pid", p.PID, "program", p.Name())

	s.mu.Lock()
	s.files[o.ID] = f
	s.mu.Unlock()
	s.work.Go(func() {
		select {
		case <-s.ctx.Done():
		case <-f.Released():
			s.mu.Lock()
			delete(s.files, o.ID)
			s.mu.Unlock()
			_ = s.conn.send(answer{ID: o.ID, Released: true}) // receiving notices a broken connection
		}
	})
	return s.conn.send(answer{ID: o.ID, Install: []install{{}}}, handle)
}

func (s *session) call(o order) error {
	s.mu.Lock()
	f, reused, full := s.files[o.File], s.calls[o.ID] != nil, len(s.calls) == maxCalls
	s.mu.Unlock()
	p := s.processes[o.Process]
	switch {
	case o.Call == nil:
		return fmt.Errorf("%w: a call has no arguments", errMalformed)
	case reused:
		return errReused(o)
	case f == nil:
		return s.refuse(o, unix.EIO)
	case p == nil || full:
		return s.refuse(o, unix.ENOMEM)
	}
	ctx, cancel := context.WithCancel(s.ctx)
	s.mu.Lock()
	s.calls[o.ID] = cancel
	s.mu.Unlock()
	p.Mem.Hold()
	s.work.Go(func() {
		result := f.Call(ctx, p, *o.Call)
		p.Mem.Release()
		if result.Errno == unix.EINTR && s.ctx.Err() != nil {
			result.Errno = unix.EIO // it was we who interrupted it
		}
		s.answer(o.ID, result)
		cancel()
		s.mu.Lock()
		delete(s.calls, o.ID)
		s.mu.Unlock()
	})
	return nil
}

func (s *session) answer(call id, r task.Result) {
	a := answer{ID: call, Value: r.Value, Errno: r.Errno}
	var files []*os.File
	for _, in := range r.Install {
		a.Install = append(a.Install, install{Addr: in.Addr, Size: in.Size, LastWords: in.LastWords})
		files = append(files, in.File)
	}
	if s.conn.send(a, files...) != nil {
		_ = s.conn.socket.CloseRead() // end the session, or the call would wait for ever
	}
	closeAll(files)
}
