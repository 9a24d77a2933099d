// Package check finds the RDMA bugs that pass by luck, as a sanitizer does for C.
//
// A card trusts its driver. It keeps the pages that were pinned although the program has
// new ones, it sends whatever a buffer holds when it gets there, and it waits for ever for
// a doorbell. None of that is an error to it. A Checker sees every WQE, key and access, and
// the program's memory and system calls too, so it can tell.
//
// A false alarm is worse than a miss. So each check reports only what it has seen happen,
// and its file says why that cannot come from a correct program. The Checker changes no
// result, though it may delay a completion, as a card may.
//
// Callers hold the fabric's lock. Start with observe.go, which hands what happens to the
// checks. Each of those has a file: stale.go is a good first one.
package check

import (
	"fmt"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/mlx5"
)

// A Checker watches some or all of the programs on a fabric. While it watches none,
// nothing calls it.
type Checker struct {
	core      *ibcore.Core
	all       bool
	processes map[int]*process // by the PID that opened the device, or 0 for the Go API
	qps       map[*transport.QP]*queuePair
	cqs       map[*ring.CQ]*completionQueue
	receivers map[*ring.RecvQueue]*receiver
	spaces    map[mem.Space]*addressSpace
	byCaller  map[int]*addressSpace
	ackWaits  []*ackWait

	caller        ibcore.Caller // of the verb that is running
	scanTimer     *timer.Timer
	stopTransfers func()
}

// process is what is kept of a program that is watched.
type process struct {
	pid     int
	buffers sendBuffers
	hold    hold
	program program
}

// queuePair is what is kept of a QP, from its first move until it is reset.
type queuePair struct {
	*transport.QP
	process  *process
	sendCQ   *completionQueue // nil if it has none; so too the next two
	recvCQ   *completionQueue
	receiver *receiver
	reported map[*diag.Reason]bool

	fetched         int // how many send WQEs in all
	signalled       int // how many of them have a CQE yet to come
	lastUnsignalled bool
	streamsUntil    time.Duration
	tookRecv        bool
	reads           []read
	orphan          *orphan
	unrung          unrung
	suspect         bool // a doorbell has rung since its process ended
}

// New returns a Checker that watches nobody yet.
func New(core *ibcore.Core) *Checker {
	c := &Checker{
		core: core, processes: map[int]*process{},
		qps: map[*transport.QP]*queuePair{}, cqs: map[*ring.CQ]*completionQueue{},
		receivers: map[*ring.RecvQueue]*receiver{},
		spaces:    map[mem.Space]*addressSpace{}, byCaller: map[int]*addressSpace{},
	}
	c.scanTimer = core.Timers.New(c.scan)
	return c
}

// WatchAll watches every program from now on.
func (c *Checker) WatchAll() {
	c.all = true
	c.updateHooks()
}

// Watch watches a process that has yet to open a device.
func (c *Checker) Watch(pid int) {
	if c.processes[pid] == nil {
		c.processes[pid] = newProcess(pid)
	}
	c.updateHooks()
}

// Unwatch undoes Watch, and forgets what the process still holds.
func (c *Checker) Unwatch(pid int) {
	p := c.processes[pid]
	if p == nil {
		return
	}
	c.release(p)
	for _, q := range c.qps {
		if q.process == p {
			c.forgetQP(q)
		}
	}
	for key, cq := range c.cqs {
		if cq.process == p {
			delete(c.cqs, key)
		}
	}
	for _, s := range c.spaces {
		if s.process == p {
			c.forgetSpace(s)
		}
	}
	delete(c.processes, pid)
	c.updateHooks()
}

func newProcess(pid int) *process {
	return &process{pid: pid, buffers: sendBuffers{budget: newCopyBudget()}, hold: hold{budget: newHoldBudget()}}
}

func (c *Checker) updateHooks() {
	switch needed := c.all || len(c.processes) > 0; {
	case needed && c.stopTransfers == nil:
		c.core.QPObserver, c.core.VerbObserver = observer{c}, observer{c}
		c.stopTransfers = c.core.DMA.Transfers.Subscribe(c.transferred)
	case !needed && c.stopTransfers != nil:
		c.stopTransfers()
		c.core.QPObserver, c.core.VerbObserver, c.stopTransfers = nil, nil, nil
	}
}

// process returns nil for one that is not watched.
func (c *Checker) process(pid int) *process {
	if c.all && c.processes[pid] == nil {
		c.processes[pid] = newProcess(pid)
	}
	return c.processes[pid]
}

// report publishes a finding about a QP, once for each reason.
func (c *Checker) report(q *queuePair, what string, why *diag.Failure) {
	if q.reported[why.Reason] {
		return
	}
	if q.reported == nil {
		q.reported = map[*diag.Reason]bool{}
	}
	q.reported[why.Reason] = true
	c.core.Publish(diag.Event{
		Kind: diag.Finding, Device: q.Device(), PID: q.PID(), QPN: q.Number, Creator: q.Creator,
		What: what, Failure: why,
	})
}

// A request is as much of a send WQE as a finding tells.
type request struct {
	opcode     mlx5.Opcode
	index      uint16
	remoteAddr uint64
	rkey       uint32
}

func requestOf(w *mlx5.SendWQE) request { return request{w.Opcode, w.Index, w.RemoteAddr, w.RKey} }

func (r request) String() string {
	if !r.opcode.HasRemote() {
		return fmt.Sprintf("the %v of WQE %d", r.opcode, r.index)
	}
	return fmt.Sprintf("the %v of WQE %d (remote address %#x, rkey %#x)", r.opcode, r.index, r.remoteAddr, r.rkey)
}

// A span is a range of addresses.
type span struct{ start, end uint64 }

func spanOf(addr, n uint64) span { return span{addr, addr + n} }

func (s span) overlaps(o span) bool { return s.start < o.end && o.start < s.end }

func (s span) common(o span) span { return span{max(s.start, o.start), min(s.end, o.end)} }

func (s span) String() string { return fmt.Sprintf("the %d bytes at %#x", s.end-s.start, s.start) }
