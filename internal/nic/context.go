package nic

import (
	"cmp"
	"maps"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
)

var (
	errInUse     = &diag.Reason{Name: "object_in_use", Errno: syscall.EBUSY}
	errDestroyed = &diag.Reason{Name: "object_destroyed", Errno: syscall.EINVAL}
	errForeign   = &diag.Reason{Name: "object_of_another_context", Errno: syscall.EINVAL}
)

// Context is one opening of a device. It owns all that is made through it.
type Context struct {
	Device *Device
	PID    int // 0 for the Go API

	onEvent func(diag.Async)
	objects map[uint64]Object // by serial
	serial  uint64
	closed  bool
}

// Open returns a new context for process pid. onEvent is told of the events of
// the port and the device.
func (d *Device) Open(pid int, onEvent func(diag.Async)) (*Context, error) {
	if d.failure != nil {
		return nil, d.failure
	}
	c := &Context{Device: d, PID: pid, onEvent: onEvent, objects: map[uint64]Object{}}
	d.contexts = append(d.contexts, c)
	return c, nil
}

// Close destroys all that c still owns. Its QPs go first, so that a peer always
// meets silence and never, by chance, a missing key.
func (c *Context) Close() {
	if c.closed {
		return
	}
	c.closed = true
	c.Device.fabric.Settle()
	for _, o := range c.Objects() {
		o.base().end(o)
	}
	c.Device.contexts = without(c.Device.contexts, c)
}

// Objects returns what c owns, in an order in which it can be destroyed.
func (c *Context) Objects() []Object {
	return slices.SortedFunc(maps.Values(c.objects), func(a, b Object) int {
		return cmp.Or(cmp.Compare(a.base().kind, b.base().kind), cmp.Compare(a.base().serial, b.base().serial))
	})
}

// kind is a type of object. Each depends only on those after it.
type kind uint8

const (
	kindQP kind = iota
	kindAH
	kindSRQ
	kindMW
	kindMR
	kindCQ
	kindDM
	kindXRCD
	kindPD
	numKinds
)

var kinds = [numKinds]struct {
	name  string
	limit int
}{
	kindQP: {"QP", MaxQPs}, kindAH: {"address handle", MaxAHs}, kindSRQ: {"SRQ", MaxSRQs},
	kindMW: {"memory window", mkey.MaxKeys}, kindMR: {"memory region", mkey.MaxKeys}, kindCQ: {"CQ", MaxCQs},
	kindDM: {"device memory allocation", DeviceMemory}, kindXRCD: {"XRC domain", MaxXRCDs}, kindPD: {"protection domain", MaxPDs},
}

// An Object is anything that a context owns.
type Object interface {
	// String names it, as in "QP 0x11a".
	String() string

	base() *object
	// release frees what is particular to its kind.
	release()
}

// object is what every Object has.
type object struct {
	ctx    *Context
	kind   kind
	serial uint64 // 0 once it is destroyed
	needs  []*object
	users  int
	pins   []pin
}

func (o *object) base() *object { return o }

// Context returns the object's owner.
func (o *object) Context() *Context { return o.ctx }

// Destroyed reports whether the object is gone.
func (o *object) Destroyed() bool { return o.serial == 0 }

// admit finds out whether c can have one more object, which depends on needs.
func (c *Context) admit(k kind, needs ...Object) error {
	d := c.Device
	if d.failure != nil {
		return d.failure
	}
	if d.counts[k] == kinds[k].limit {
		return errTooMany.Because("%s has %d of this kind of object, its limit: %s", d.Name, kinds[k].limit, kinds[k].name)
	}
	return c.checkOwn(needs...)
}

func (c *Context) checkOwn(objects ...Object) error {
	for _, o := range objects {
		switch {
		case o.base().Destroyed():
			return errDestroyed.Because("%s has been destroyed", o.String())
		case o.base().ctx != c:
			return errForeign.Because("%s belongs to another context", o.String())
		}
	}
	return nil
}

// adopt makes c the owner of an object that it has admitted.
func (c *Context) adopt(it Object, k kind, needs ...Object) {
	c.serial++
	o := it.base()
	o.ctx, o.kind, o.serial = c, k, c.serial
	o.depend(needs...)
	c.objects[o.serial] = it
	c.Device.counts[k]++
}

// depend replaces what o keeps from being destroyed.
func (o *object) depend(needs ...Object) {
	for _, n := range o.needs {
		n.users--
	}
	o.needs = nil
	for _, n := range needs {
		n.base().users++
		o.needs = append(o.needs, n.base())
	}
}

// Destroy frees an object that nothing uses.
func Destroy(it Object) error {
	o := it.base()
	if err := o.ctx.checkOwn(it); err != nil {
		return err
	}
	if o.users > 0 {
		return errInUse.Because("%s is still used by %v", it.String(), o.describeUsers())
	}
	if busy, ok := it.(interface{ checkIdle() error }); ok {
		if err := busy.checkIdle(); err != nil {
			return err
		}
	}
	o.end(it)
	return nil
}

func (o *object) end(it Object) {
	it.release()
	o.ctx.Device.fabric.Writer.Commit() // while its memory is still held
	o.unpinAll()
	o.depend()
	delete(o.ctx.objects, o.serial)
	o.ctx.Device.counts[o.kind]--
	o.serial = 0
}

// describeUsers names the first few objects that depend on o.
func (o *object) describeUsers() string {
	const most = 3
	var names []string
	for _, user := range o.ctx.Objects() {
		if slices.Contains(user.base().needs, o) {
			names = append(names, user.String())
		}
	}
	return listSome(names, most)
}

// number returns the next number for an object of kind k. They have 24 bits,
// and are never 0.
func (d *Device) number(k kind) uint32 {
	d.lastNumber[k] = d.lastNumber[k]%(1<<24-1) + 1
	return d.lastNumber[k]
}
