package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

// Remote is a daemon's devices, as an attached launcher sees them.
type Remote struct {
	socket  string
	conn    *conn
	devices []sysfs.Device
	lost    func(error)
	ended   chan struct{}

	// introducing is held until the daemon has been told of a process.
	introducing sync.Mutex
	processes   map[*task.Process]id

	mu       sync.Mutex
	lastID   id
	waiting  map[id]chan task.Result
	files    map[id]*remoteFile
	detached bool
}

// Attach connects to the daemon at socket. Should the daemon go, lost is called,
// and programs see their devices fail.
func Attach(socket string, lost func(error)) (*Remote, error) {
	c, err := dial(socket, opAttach, nil)
	if err != nil {
		return nil, err
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(timeout)) // these fail only once it is closed
	devices, err := nextResult[[]sysfs.Device](c)
	if devices == nil {
		c.close()
		return nil, errors.Join(errors.New("cannot attach"), err)
	}
	_ = c.socket.SetDeadline(time.Time{})
	r := &Remote{
		socket: socket, conn: c, devices: *devices, lost: lost, ended: make(chan struct{}),
		processes: map[*task.Process]id{}, waiting: map[id]chan task.Result{}, files: map[id]*remoteFile{},
	}
	go r.run()
	return r, nil
}

// Close detaches, and waits until the daemon has freed all that was ours.
func (r *Remote) Close() {
	r.mu.Lock()
	r.detached = true
	r.mu.Unlock()
	_ = errors.Join(r.conn.socket.CloseWrite(), r.conn.socket.SetReadDeadline(time.Now().Add(timeout))) // it may have ended
	<-r.ended
}

// Devices implements task.Kernel. It returns what the devices were at first.
func (r *Remote) Devices() []sysfs.Device { return r.devices }

// Watch implements task.Kernel. When the daemon goes, the ports go down.
func (r *Remote) Watch(ctx context.Context, update func([]sysfs.Device)) {
	last := r.devices
	_ = Follow(ctx, r.socket, opDevices, nil, func(devices []sysfs.Device) error { // run reports a daemon that has gone
		last = devices
		update(devices)
		return nil
	})
	if ctx.Err() == nil {
		last = slices.Clone(last)
		for i := range last {
			last[i].Down = true
		}
		update(last)
	}
}

// Driver implements task.Kernel.
func (r *Remote) Driver(node string) task.Driver { return remoteDriver{r, node} }

func (r *Remote) run() {
	defer close(r.ended)
	err := r.receiveAnswers()
	r.conn.close()

	r.mu.Lock()
	files, detached := r.files, r.detached
	r.files = nil
	r.mu.Unlock()
	if !detached {
		r.lost(err)
	}
	for _, f := range files {
		f.dropPipes(!errors.Is(err, errHungUp))
	}
}

// errHungUp means that the daemon has itself told the programs of their failure.
var errHungUp = errors.New("the daemon has shut down")

func (r *Remote) receiveAnswers() error {
	for {
		var a answer
		switch err := r.conn.receive(&a); {
		case errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET):
			return errGone
		case err != nil:
			return err
		case a.Error != "":
			return fmt.Errorf("%w this connection: %s", errHungUp, a.Error)
		case a.ID == 0:
			return errHungUp
		case a.Released:
			r.release(a.ID)
		default:
			if err := r.deliver(a); err != nil {
				return err
			}
		}
	}
}

func (r *Remote) deliver(a answer) error {
	files, err := r.conn.take(len(a.Install))
	if err != nil {
		return err
	}
	result := task.Result{Value: a.Value, Errno: a.Errno}
	for i, in := range a.Install {
		result.Install = append(result.Install, task.Install{File: files[i], Addr: in.Addr, Size: in.Size, LastWords: in.LastWords})
	}
	r.mu.Lock()
	waiter := r.waiting[a.ID]
	delete(r.waiting, a.ID)
	r.mu.Unlock()
	if waiter == nil {
		closeAll(files)
		return fmt.Errorf("%w: nobody waits for the answer %d", errMalformed, a.ID)
	}
	waiter <- result
	return nil
}

func (r *Remote) release(file id) {
	r.mu.Lock()
	f := r.files[file]
	delete(r.files, file)
	r.mu.Unlock()
	if f != nil {
		f.dropPipes(false)
		close(f.released)
	}
}

func (r *Remote) newID() id {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID++
	return r.lastID
}

// tell sends an order. Should that fail the daemon has gone, as run will find.
func (r *Remote) tell(o order, files ...*os.File) {
	if r.conn.send(o, files...) != nil {
		_ = r.conn.socket.CloseWrite() // it may have ended
	}
}

// introduce returns the daemon's name for p.
func (r *Remote) introduce(p *task.Process) id {
	r.introducing.Lock()
	defer r.introducing.Unlock()
	if known, ok := r.processes[p]; ok {
		return known
	}
	process := r.newID()
	r.processes[p] = process
	dir, memory := p.Files()
	r.tell(order{Kind: orderProcess, ID: process, PID: p.PID}, dir, memory)
	go func() {
		select {
		case <-r.ended:
		case <-p.Closed():
			r.tell(order{Kind: orderExit, ID: process})
		}
		r.introducing.Lock()
		defer r.introducing.Unlock()
		delete(r.processes, p)
	}()
	return process
}

// ask sends an order and waits for its answer. Even after ctx has ended, only
// the daemon knows whether the call took effect.
func (r *Remote) ask(ctx context.Context, o order) task.Result {
	answered := make(chan task.Result, 1)
	r.mu.Lock()
	if r.files == nil {
		r.mu.Unlock()
		return task.Result{Errno: unix.EIO}
	}
	r.waiting[o.ID] = answered
	r.mu.Unlock()
	r.tell(o)
	defer context.AfterFunc(ctx, func() { r.tell(order{Kind: orderCancel, ID: o.ID}) })()
	select {
	case result := <-answered:
		return result
	case <-r.ended:
		if len(answered) > 0 {
			return <-answered
		}
		return task.Result{Errno: unix.EIO}
	}
}
