// Package ucma is /dev/infiniband/rdma_cm, Linux's rdma_ucm module: rdma_cm for programs.
//
// Each opening of the node is an event channel. librdmacm makes a call by writing a command to
// it, with the address at which it wants the response, and names its IDs by handles. The channel
// is readable while events wait, and one more command fetches the next. This package turns the
// commands into calls on package cma, and queues the events that come back.
//
// All of its state belongs to the fabric's lock. Start with the table commands, and channel.Call.
package ucma

import (
	"os"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/task"
)

// The limits of one channel.
const (
	maxUnread = 1 << 18 // events, past which the program can cause no more
	maxGroups = 1 << 16
)

var (
	errMalformed   = &diag.Reason{Name: "cm_malformed_command", Errno: syscall.EINVAL}
	errBadPointer  = &diag.Reason{Name: "cm_bad_pointer", Errno: syscall.EFAULT}
	errNoRoom      = &diag.Reason{Name: "cm_response_too_short", Errno: syscall.ENOSPC}
	errUnsupported = &diag.Reason{Name: "cm_unsupported", Errno: syscall.ENOSYS, Routine: true}
	errNoSuchID    = &diag.Reason{Name: "cm_no_such_id", Errno: syscall.ENOENT}
	errTooMany     = &diag.Reason{Name: "cm_channel_full", Errno: syscall.ENOMEM}
	errNoTimeout   = &diag.Reason{
		Name: "cm_zero_timeout", Errno: syscall.EINVAL, Fix: "give it a timeout, such as 2000",
	}
	errNoScope = &diag.Reason{
		Name: "cm_no_scope_id", Errno: syscall.EINVAL,
		Fix: "set sin6_scope_id to the interface's index, as fe80::1%eth0 does",
	}
	// librdmacm tries AF_IB as it starts, and does without.
	errFamily = &diag.Reason{Name: "cm_address_family", Errno: syscall.EAFNOSUPPORT, Routine: true}
)

type driver struct {
	manager *cma.Manager
	core    *ibcore.Core

	channels   map[task.FileID]*channel
	lastHandle uint32
}

// NewDriver returns the driver of the rdma_cm node.
func NewDriver(m *cma.Manager) task.Driver {
	return &driver{manager: m, core: m.Core(), channels: map[task.FileID]*channel{}}
}

func (d *driver) Open(proc *task.Process) (task.File, *os.File, error) {
	p, theirs, err := newEventPipe()
	if err != nil {
		return nil, nil, err
	}
	c := &channel{
		driver: d, opener: openerOf(proc), pipe: p, ids: map[uint32]*cmID{}, groups: map[uint32]*group{},
		released: make(chan struct{}),
	}
	d.core.Lock()
	d.channels[p.id] = c
	d.core.Unlock()
	go func() {
		p.awaitHangUp()
		d.core.Lock()
		c.release()
		d.core.Unlock()
		p.file.Close()
	}()
	return c, theirs, nil
}

// newHandle returns a handle that c does not use. They count up through all
// channels, since an ID keeps its own when it migrates.
func (d *driver) newHandle(c *channel) uint32 {
	d.lastHandle++
	for c.ids[d.lastHandle] != nil || c.groups[d.lastHandle] != nil {
		d.lastHandle++
	}
	return d.lastHandle
}
