// Package uverbs stands in for ib_uverbs, the Linux driver behind /dev/infiniband/uverbsN.
//
// A verb is a function of libibverbs. Those that make or change an object, such as
// ibv_create_qp, are each one ioctl on that node: an object, a method, and a list of typed
// attributes. This package reads them, calls package ibcore, and writes the answer back.
// ibv_post_send and ibv_poll_cq never come here: they only touch memory.
//
// An open node is a memfd, so that the library can map its doorbell pages with
// no trap. Locks nest in this order: a file's, the fabric's, a channel's.
//
// Start with the table of methods in verbs.go, and then request.serve.
package uverbs

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/task"
)

// A thread waits for the last close of each open node, and Go allows a process
// 10,000 of them.
const maxFiles = 8192

var openFiles atomic.Int32

var (
	errTooManyFiles = &diag.Reason{Name: "too_many_contexts", Errno: syscall.ENFILE}
	errNoResources  = &diag.Reason{
		Name: "rxed_out_of_resources", Errno: syscall.ENOMEM, Fix: "raise rxed's own limits, such as ulimit -n",
	}
)

type driver struct {
	device *ibcore.Device

	mu    sync.Mutex // nests inside all others
	files map[*file]struct{}
}

// NewDriver returns the driver of a device's uverbs node.
func NewDriver(d *ibcore.Device) task.Driver { return &driver{device: d, files: map[*file]struct{}{}} }

// A file is an open node: one context, shared by all who hold the descriptor.
type file struct {
	driver   *driver
	owner    *ibcore.Context
	released chan struct{}

	mu         sync.Mutex // held by each command
	closed     bool
	hasContext bool // the library has asked for it
	pages      *pages
	clock      *clock
	objects    map[handle]any
	lastHandle handle
	regions    map[uint32]*region // by lkey
	channels   map[task.FileID]*channel

	// The card reads these, so they change only under the fabric's lock too.
	asyncChannels []*channel
	toldOfFailure bool
	devx          *devx // once it has a context
}

// Open implements task.Driver.
func (d *driver) Open(p *task.Process) (task.File, *os.File, error) {
	f := &file{
		driver: d, released: make(chan struct{}),
		objects: map[handle]any{}, regions: map[uint32]*region{}, channels: map[task.FileID]*channel{},
	}
	core := d.device.Core()
	core.Lock()
	defer core.Unlock()
	theirs, err := f.open(p)
	if err != nil {
		return nil, nil, core.Execute(ibcore.Call{Verb: openDevice, Device: d.device.Name, PID: p.PID},
			func() error { return err })
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.files[f] = struct{}{}
	openFiles.Add(1)
	go f.awaitLastClose()
	return f, theirs, nil
}

func (f *file) open(p *task.Process) (theirs *os.File, err error) {
	device := f.driver.device
	if openFiles.Load() >= maxFiles {
		return nil, errTooManyFiles.Because("%d contexts are open, the limit", maxFiles)
	}
	if f.owner, err = device.Open(p.PID, f.portEvent); err != nil {
		return nil, err
	}
	if f.pages, theirs, err = newPages(); err != nil {
		f.owner.Close()
		return nil, errNoResources.Because("rxed cannot make the device's pages: %v", err)
	}
	f.clock = startClock(f.pages, device.Core().Epoch())
	return theirs, nil
}

func (f *file) awaitLastClose() {
	f.pages.awaitLastClose()
	f.Close()
	f.driver.mu.Lock()
	delete(f.driver.files, f)
	f.driver.mu.Unlock()
	f.pages.free()
	openFiles.Add(-1)
	close(f.released)
}

// reap closes the files that programs have let go of. Linux has done that when
// close returns, and rxed hears of it a moment later. So a verb whose outcome
// depends on what other contexts hold calls this, before any lookup of a handle.
func (r *request) reap() {
	r.mu.Unlock()
	defer r.mu.Lock()
	for _, f := range r.driver.abandoned() {
		f.Close()
	}
}

func (d *driver) abandoned() (files []*file) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for f := range d.files {
		if f.pages.abandoned() {
			files = append(files, f)
		}
	}
	return files
}

// Released implements task.File.
func (f *file) Released() <-chan struct{} { return f.released }

// Close implements task.File.
func (f *file) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return
	}
	f.owner.CloseInTurns()
	core := f.owner.Device.Core()
	core.Lock()
	f.destroyUARs()
	f.portEvent(diag.DeviceFatal)
	core.Unlock()

	f.clock.stop()
	for _, c := range f.channels {
		c.close()
	}
	for _, o := range f.objects {
		if x, ok := o.(*domain); ok {
			x.forget(f)
		}
	}
	f.closed, f.objects, f.regions, f.channels = true, nil, nil, nil
}

// Call implements task.File.
func (f *file) Call(ctx context.Context, p *task.Process, c task.Call) task.Result {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := &request{file: f, ctx: ctx, proc: p, addr: c.Addr, verb: "ioctl"}
	if c.Op == task.Write {
		r.verb = "write"
		r.fail(errOldLibrary.Because("the program wrote a command to the device, and rxed takes them only by ioctl"))
	}
	if err := r.serve(); err != nil {
		for _, in := range r.installs {
			in.File.Close()
		}
		return task.Result{Errno: diag.Errno(err)}
	}
	return task.Result{Install: r.installs}
}
