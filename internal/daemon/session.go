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
	"github.com/rxed/rxed/internal/kernel/quota"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

// What one launcher may have at a time.
const (
	maxProcesses = 4096
	maxOpenFiles = 16384
	maxCalls     = 8192
)

// How many descriptors the daemon holds.
const (
	descriptorsPerProcess = 3 // /proc/PID, and its mem and maps
	descriptorsPerFile    = 1
)

var (
	errTooManyFiles = &diag.Reason{Name: "too_many_files_in_run", Errno: unix.ENFILE}
	errTooManyCalls = &diag.Reason{Name: "too_many_calls_in_run", Errno: unix.ENOMEM}
)

// A session is the daemon's side of an attached launcher.
type session struct {
	conn        *conn
	kernel      task.Kernel
	nodes       map[string]uint64
	log         *slog.Logger
	publish     func(diag.Event)
	descriptors *quota.Descriptors

	ctx       context.Context
	work      sync.WaitGroup
	processes map[id]*task.Process
	refused   map[id]refusedProcess

	mu    sync.Mutex
	files map[id]task.File
	calls map[id]context.CancelFunc
}

// A refusedProcess is one that the daemon could not take on. Its calls fail.
type refusedProcess struct {
	pid int
	why error
}

func (s *Server) attach(c *conn, descriptors *quota.Descriptors) error {
	log := s.log.With("launcher", c.peer.Pid)
	devices := s.kernel.Devices()
	if err := c.send(response[[]sysfs.Device]{Result: &devices, NetNS: networkNamespace()}); err != nil {
		return err
	}
	log.Info("attached")
	defer log.Info("detached")

	ctx, cancel := context.WithCancel(context.Background())
	ses := &session{
		conn: c, kernel: s.kernel, nodes: sysfs.Nodes(len(devices)), log: log, ctx: ctx,
		publish: s.publish, descriptors: descriptors,
		processes: map[id]*task.Process{}, refused: map[id]refusedProcess{},
		files: map[id]task.File{}, calls: map[id]context.CancelFunc{},
	}
	defer ses.close(cancel)
	for {
		var o order
		err := c.receive(&o)
		if err == nil {
			err = ses.execute(o)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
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
		s.descriptors.Return(descriptorsPerFile)
	}
	for process := range s.processes {
		s.removeProcess(process)
	}
}

func (s *session) execute(o order) error {
	switch o.Kind {
	case orderProcess:
		return s.addProcess(o)
	case orderExit:
		s.removeProcess(o.ID)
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

// addProcess has no answer, so a refusal waits for the process's first call.
func (s *session) addProcess(o order) error {
	if s.processes[o.ID] != nil {
		return errReused(o)
	}
	files, err := s.conn.take(2)
	switch {
	case errors.Is(err, errFilesDropped):
		err = quota.ErrDescriptors.Because("the daemon cannot receive the process's memory: %v", err)
	case err != nil:
		return err
	case len(s.processes) == maxProcesses:
		err = errTooManyFiles.Because("%d processes of this run use the devices, the limit", maxProcesses)
	default:
		err = s.descriptors.Take(descriptorsPerProcess)
	}
	if err != nil {
		closeAll(files)
		if len(s.refused) < maxProcesses {
			s.refused[o.ID] = refusedProcess{o.PID, err}
		}
		return nil
	}
	p := task.NewProcess(o.PID, files[0], files[1])
	p.Descriptors = s.descriptors
	s.processes[o.ID] = p
	return nil
}

func (s *session) removeProcess(process id) {
	delete(s.refused, process)
	if p := s.processes[process]; p != nil {
		delete(s.processes, process)
		p.Close()
		s.descriptors.Return(descriptorsPerProcess)
	}
}

func errReused(o order) error {
	return fmt.Errorf("%w: %s reuses the ID %d", errMalformed, o.Kind, o.ID)
}

// refuse fails one open or call, and explains it if why is a diag.Failure.
func (s *session) refuse(o order, why error) error {
	a := answer{ID: o.ID, Errno: diag.Errno(why)}
	event := diag.Event{Kind: diag.VerbRefused, What: "a call on a device", Outcome: diag.ErrnoName(a.Errno)}
	if o.Kind == orderOpen {
		event.What = "opening " + sysfs.NodeDir + "/" + o.Node
	}
	if p := s.processes[o.Process]; p != nil {
		event.PID = p.PID
	} else {
		event.PID, a.UnknownProcess = s.refused[o.Process].pid, true
	}
	if errors.As(why, &event.Failure) {
		s.publish(event)
	}
	return s.conn.send(a)
}

// whyUnknown says why the daemon does not have a process.
func (s *session) whyUnknown(process id) error {
	if p, ok := s.refused[process]; ok {
		return p.why
	}
	return unix.ENFILE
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
	case p == nil:
		return s.refuse(o, s.whyUnknown(o.Process))
	case full:
		return s.refuse(o, errTooManyFiles.Because("this run has %d device files open, the limit", maxOpenFiles))
	}
	if err := s.descriptors.Take(descriptorsPerFile); err != nil {
		return s.refuse(o, err)
	}
	f, handle, err := s.kernel.Driver(o.Node).Open(p)
	if err != nil {
		s.descriptors.Return(descriptorsPerFile)
		return s.refuse(o, diag.Errno(err)) // explaining it is the driver's job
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
			s.descriptors.Return(descriptorsPerFile)
			_ = s.conn.send(answer{ID: o.ID, Released: true}) // receiving notices a broken connection
		}
	})
	return s.sendWithFiles(answer{ID: o.ID, Install: []install{{}}}, p, handle)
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
	case p == nil:
		return s.refuse(o, s.whyUnknown(o.Process))
	case full:
		return s.refuse(o, errTooManyCalls.Because("this run has %d calls in progress, the limit", maxCalls))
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
		s.answer(o.ID, p, result)
		cancel()
		s.mu.Lock()
		delete(s.calls, o.ID)
		s.mu.Unlock()
	})
	return nil
}

func (s *session) answer(call id, p *task.Process, r task.Result) {
	a := answer{ID: call, Value: r.Value, Errno: r.Errno}
	var files []*os.File
	for _, in := range r.Install {
		a.Install = append(a.Install, install{Addr: in.Addr, Size: in.Size, LastWords: in.LastWords})
		files = append(files, in.File)
	}
	if s.sendWithFiles(a, p, files...) != nil {
		_ = s.conn.socket.CloseRead() // end the session, or the call would wait for ever
	}
	closeAll(files)
}

// sendWithFiles fails only the call if Linux will not carry its descriptors. It limits
// how many one user may have on their way through all sockets together.
func (s *session) sendWithFiles(a answer, p *task.Process, files ...*os.File) error {
	err := s.conn.send(a, files...)
	if !errors.Is(err, unix.ETOOMANYREFS) {
		return err
	}
	why := quota.ErrDescriptors.Because("this user has too many descriptors waiting in Unix sockets")
	errno := diag.Errno(why)
	s.publish(diag.Event{
		Kind: diag.VerbRefused, PID: p.PID, What: "passing a descriptor", Outcome: diag.ErrnoName(errno), Failure: why,
	})
	return s.conn.send(answer{ID: a.ID, Errno: errno})
}
