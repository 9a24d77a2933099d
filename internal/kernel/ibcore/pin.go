package ibcore

import (
	"cmp"
	"os"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

var (
	errNoPages = &diag.Reason{
		Name: "memory_not_pinnable", Errno: syscall.EFAULT,
		Fix: "make the file as long as its mapping, and its file system large enough: " +
			"a container's /dev/shm has 64 MiB",
	}
	errMemlock = &diag.Reason{
		Name: "memlock_exceeded", Errno: syscall.ENOMEM,
		Fix: "raise the limit (on a real host, ulimit -l or LimitMEMLOCK), or register less",
	}
)

// pin is an object's use of a process's memory. rxed cannot pin pages, but it
// keeps the way into the process open, and counts them as Linux would.
type pin struct {
	space mem.Space
	bytes uint64
}

// held is a Space that stays open only while somebody holds it.
type held interface {
	Hold()
	Release()
}

// pagesOf returns the size of the pages that a range touches.
func pagesOf(addr, n uint64) uint64 {
	page := uint64(os.Getpagesize())
	return (addr%page + n + page - 1) / page * page
}

// checkMemlock finds out whether c's process may pin more bytes, after it has
// unpinned some.
func (c *Context) checkMemlock(more, unpinned uint64) error {
	k := c.Device.core
	limit, limited := k.memlock, k.memlock != 0
	if k.Strict && !limited && more > 0 {
		limit, limited = k.current.Caller.memlockLimit()
	}
	if has := k.pinned[c.PID] - unpinned; limited && has+more > limit {
		return errMemlock.Because("%s has %d bytes pinned, and %d more would pass RLIMIT_MEMLOCK, which is %d",
			diag.Whose(c.PID), has, more, limit)
	}
	return nil
}

// checkRings returns the pins for the queues of a new object.
func (c *Context) checkRings(rings ...*ring.Memory) ([]pin, error) {
	var pins []pin
	var total uint64
	for _, m := range rings {
		if m.Space == nil {
			continue
		}
		size := uint64(m.Shape.Size())
		const recordSize = uint64(len(mlx5.DoorbellRecord{}))
		err := cmp.Or(m.Space.Check(m.Buffer, size, true), m.Space.Check(m.Record, recordSize, true))
		if err != nil {
			return nil, nic.ErrNotPinnable.Because(
				"the queue's buffer at %#x, or its doorbell record at %#x, is %v", m.Buffer, m.Record, err)
		}
		p := pin{m.Space, pagesOf(m.Buffer, size)}
		pins = append(pins, p)
		total += p.bytes
	}
	return pins, c.checkMemlock(total, 0)
}

// repin replaces the memory that o uses.
func (o *object) repin(pins ...pin) {
	for _, p := range pins {
		if h, ok := p.space.(held); ok {
			h.Hold()
		}
	}
	o.unpinAll()
	for _, p := range pins {
		o.ctx.Device.core.pinned[o.ctx.PID] += p.bytes
	}
	o.pins = pins
}

func (o *object) unpinAll() {
	pinned, pid := o.ctx.Device.core.pinned, o.ctx.PID
	for _, p := range o.pins {
		if h, ok := p.space.(held); ok {
			h.Release()
		}
		pinned[pid] -= p.bytes
		if pinned[pid] == 0 {
			delete(pinned, pid)
		}
	}
	o.pins = nil
}
