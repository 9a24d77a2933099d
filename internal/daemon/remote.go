package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

// A daemon that was started in the background just before the launcher needs a
// moment to create its socket.
const (
	startWait = 2 * time.Second
	startPoll = 10 * time.Millisecond
)

// Remote is a daemon's devices, as an attached launcher sees them.
type Remote struct {
	socket  string
	conn    *conn
	devices []sysfs.Device
	netns   string
	warn    func(error)
	ended   chan struct{}

	// introducing is held until the daemon has been told of a process.
	introducing sync.Mutex
	processes   map[*task.Process]id // 0 for one that the daemon has refused

	warnOfLimit sync.Once

	mu       sync.Mutex
	lastID   id
	waiting  map[id]chan reply
	files    map[id]*remoteFile
	detached bool
}

// A reply is an answer, with the descriptors that came with it.
type reply struct {
	task.Result
	unknownProcess bool
}

// Attach connects to the daemon at socket. It calls warn with what only the launcher
// can know: that the daemon has gone, or that it has no descriptors left itself.
func Attach(socket string, warn func(error)) (*Remote, error) {
	c, err := dial(socket, opAttach, nil)
	for end := time.Now().Add(startWait); errors.Is(err, ErrNoDaemon) && time.Now().Before(end); {
		time.Sleep(startPoll)
		c, err = dial(socket, opAttach, nil)
	}
	if err != nil {
		return nil, err
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(timeout)) // these fail only once it is closed
	first, err := nextResponse[[]sysfs.Device](c)
	if first.Result == nil {
		c.close()
		return nil, errors.Join(errors.New("cannot attach"), err)
	}
	_ = c.socket.SetDeadline(time.Time{})
	r := &Remote{
		socket: socket, conn: c, devices: *first.Result, netns: first.NetNS, warn: warn, ended: make(chan struct{}),
		processes: map[*task.Process]id{}, waiting: map[id]chan reply{}, files: map[id]*remoteFile{},
	}
	go r.run()
	return r, nil
}

// InOtherNetwork reports whether the daemon is known to be in another network
// namespace, where its devices have the addresses of another host.
func (r *Remote) InOtherNetwork() bool {
	own := networkNamespace()
	return r.netns != "" && own != "" && r.netns != own
}

// Close detaches, and waits until the daemon has freed all that was ours.
func (r *Remote) Close() {
	r.mu.Lock()
	r.detached = true
	r.mu.Unlock()
	_ = r.conn.socket.CloseWrite() // these fail only if it has ended
	_ = r.conn.socket.SetReadDeadline(time.Now().Add(timeout))
	<-r.ended
}

// Devices implements task.Kernel. It returns what the devices were at first.
func (r *Remote) Devices() []sysfs.Device { return r.devices }

// Watch implements task.Kernel. When the daemon goes, the ports go down.
func (r *Remote) Watch(ctx context.Context, update func([]sysfs.Device)) {
	last := r.devices
	// The error is dropped, since run reports a daemon that has gone.
	_ = Follow(ctx, r.socket, opDevices, nil, func(devices []sysfs.Device) error {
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
		r.warn(fmt.Errorf("%w; the command goes on, and its devices have failed", err))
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
	if errors.Is(err, errFilesDropped) {
		// Linux has closed them, and so the daemon frees what they stood for.
		r.warnOfLimit.Do(func() { r.warn(fmt.Errorf("a call failed with ENFILE, because in rxed run %w", err)) })
		a = answer{ID: a.ID, Errno: unix.ENFILE}
	} else if err != nil {
		return err
	}
	result := task.Result{Value: a.Value, Errno: a.Errno}
	for i, in := range a.Install {
		result.Install = append(result.Install, task.Install{
			File: files[i], Addr: in.Addr, Size: in.Size, LastWords: in.LastWords,
		})
	}
	r.mu.Lock()
	waiter := r.waiting[a.ID]
	delete(r.waiting, a.ID)
	r.mu.Unlock()
	if waiter == nil {
		closeAll(files)
		return fmt.Errorf("%w: nobody waits for the answer %d", errMalformed, a.ID)
	}
	waiter <- reply{result, a.UnknownProcess}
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
func (r *Remote) tell(o order) {
	if r.conn.send(o) != nil {
		_ = r.conn.socket.CloseWrite() // it may have ended
	}
}

// introduce returns the daemon's name for p.
func (r *Remote) introduce(p *task.Process) (id, error) {
	r.introducing.Lock()
	defer r.introducing.Unlock()
	known, seen := r.processes[p]
	if known != 0 {
		return known, nil
	}
	process := r.newID()
	dir, memory := p.Files()
	if err := r.conn.send(order{Kind: orderProcess, ID: process, PID: p.PID}, dir, memory); err != nil {
		return 0, err
	}
	r.processes[p] = process
	if !seen {
		go r.reportExit(p)
	}
	return process, nil
}

func (r *Remote) reportExit(p *task.Process) {
	select {
	case <-r.ended:
	case <-p.Closed():
	}
	r.introducing.Lock()
	defer r.introducing.Unlock()
	r.tell(order{Kind: orderExit, ID: r.processes[p]})
	delete(r.processes, p)
}

// withdraw gives up a name that the daemon has refused, so that the process's next
// call introduces it again.
func (r *Remote) withdraw(p *task.Process, process id) {
	r.introducing.Lock()
	defer r.introducing.Unlock()
	if r.processes[p] == process {
		r.processes[p] = 0
		r.tell(order{Kind: orderExit, ID: process})
	}
}

// ask sends an order of p's and waits for its answer.
func (r *Remote) ask(ctx context.Context, p *task.Process, o order) task.Result {
	var err error
	o.Process, err = r.introduce(p)
	switch {
	case errors.Is(err, unix.ETOOMANYREFS):
		r.warnOfLimit.Do(func() {
			r.warn(errors.New("a call failed with ENFILE: this user has too many descriptors waiting in Unix sockets"))
		})
		return task.Result{Errno: unix.ENFILE}
	case err != nil:
		return task.Result{Errno: unix.EIO}
	}
	answered := r.exchange(ctx, o)
	if answered.unknownProcess {
		r.withdraw(p, o.Process)
	}
	return answered.Result
}

// exchange waits even after ctx has ended: only the daemon knows whether the call
// took effect.
func (r *Remote) exchange(ctx context.Context, o order) reply {
	gone := reply{Result: task.Result{Errno: unix.EIO}}
	answered := make(chan reply, 1)
	r.mu.Lock()
	if r.files == nil {
		r.mu.Unlock()
		return gone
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
		return gone
	}
}
