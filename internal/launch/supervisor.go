package launch

import (
	"sync"

	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

// A supervisor serves the trapped calls of a process tree.
type supervisor struct {
	kernel   task.Kernel
	command  Command
	reserved reserved
	rules    map[uint32][]rule // by the call's number
	listener *listener
	view     *view
	grafts   graftTable
	nodes    map[string]uint64

	warned    sync.Map // the formats of the warnings given
	processes processes
	netlink   netlinkSender
	threads   threadLocks
	// installing is held from finding a reserved descriptor free until it is filled.
	installing sync.Mutex

	mu    sync.Mutex
	files map[task.FileID]*deviceFile
}

func newSupervisor(k task.Kernel, c Command, devices []sysfs.Device, p plan, l *listener, v *view) *supervisor {
	s := &supervisor{
		kernel: k, command: c, reserved: p.Reserved, listener: l, view: v,
		grafts: newGraftTable(devices), nodes: sysfs.Nodes(len(devices)),
		rules: map[uint32][]rule{},
		files: map[task.FileID]*deviceFile{},
	}
	for _, r := range p.rules() {
		s.rules[r.number] = append(s.rules[r.number], r)
	}
	// Where every path is trapped, most are not ours and take a microsecond.
	quick := map[uint32]bool{}
	for _, c := range allPathCalls() {
		quick[c.number] = p.Files == Trap
	}
	rs := &receivers{listener: l, answer: s.answer, isQuick: func(c *call) bool { return quick[c.number] }}
	rs.start()
	return s
}

func (s *supervisor) answer(c *call) {
	c.unlock = func() {}
	if s.listener.waitMode == waitInterruptible {
		c.unlock = s.threads.lock(c.thread())
	}
	defer c.unlock()
	s.finish(c, s.serve(c))
}

func (s *supervisor) serve(c *call) reply {
	for _, r := range s.rules[c.number] {
		if r.matches(c) {
			return r.serve(s, c)
		}
	}
	return proceed
}

// warnOnce gives each kind of warning once, however many processes earn it.
func (s *supervisor) warnOnce(format string, args ...any) {
	if _, given := s.warned.LoadOrStore(format, true); !given {
		s.command.Warn(format, args...)
	}
}

// close frees what the tree left open, without waiting for the drivers to notice.
func (s *supervisor) close() {
	s.mu.Lock()
	files := s.files
	s.files = map[task.FileID]*deviceFile{}
	s.mu.Unlock()
	for _, f := range files {
		f.Close()
	}
}
