package ibcore

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/sliceutil"
)

// A Context is one opening of a device. It owns all that is made through it.
type Context struct {
	Device *Device
	PID    int // 0 for the Go API
	// Number counts up through the contexts of the device.
	Number uint32
	// Channel is where a program reads its asynchronous events, or nil.
	Channel Channel

	owner   nic.Owner
	onEvent func(diag.Async)
	objects map[uint64]Object // by serial
	serial  uint64
}

// Open returns a new context for process pid. onEvent is told of the events of
// the port and the device.
func (d *Device) Open(pid int, onEvent func(diag.Async)) (*Context, error) {
	if err := d.Failure(); err != nil {
		return nil, err
	}
	c := &Context{Device: d, PID: pid, owner: nic.Owner{PID: pid}, onEvent: onEvent, objects: map[uint64]Object{}}
	c.Number = d.openings
	d.openings++
	d.contexts = append(d.contexts, c)
	return c, nil
}

// Owner returns the context as the card knows it.
func (c *Context) Owner() *nic.Owner { return &c.owner }

// Close destroys all that c still owns. Its QPs go first, so that a peer always
// gets no answer and never, by chance, a NAK for a missing key.
func (c *Context) Close() { c.close(slices.Values(c.Objects())) }

// CloseInTurns is Close for a context that may own a great deal, and that no verb can
// reach any more. It takes the lock, and lets go of it now and then.
func (c *Context) CloseInTurns() {
	objects, core := c.Objects(), c.Device.core // only its own verbs change them
	core.Lock()
	defer core.Unlock()
	c.close(fabric.InTurns(core.Fabric, slices.Values(objects)))
}

func (c *Context) close(objects iter.Seq[Object]) {
	if c.owner.Closing {
		return
	}
	c.owner.Closing = true
	c.Device.core.RunPending()
	c.reportLeaks(objects)
	for o := range objects {
		_ = Destroy(o) // in this order, none is in use
	}
	c.Device.contexts = sliceutil.Without(c.Device.contexts, c)
}

// Objects returns what c owns, in an order in which it can be destroyed.
func (c *Context) Objects() []Object {
	return slices.SortedFunc(maps.Values(c.objects), func(a, b Object) int {
		x, y := a.base(), b.base()
		if x.kind == kindDevx && y.kind == kindDevx { // one may need any that is older
			x, y = y, x
		}
		return cmp.Or(cmp.Compare(x.kind, y.kind), cmp.Compare(x.serial, y.serial))
	})
}

// EachObject yields what c owns, in no order. Objects may come and go meanwhile.
func (c *Context) EachObject() iter.Seq[Object] { return maps.Values(c.objects) }

// Len returns how many objects c owns.
func (c *Context) Len() int { return len(c.objects) }

// kind is a type of object. Each needs only those after it.
type kind uint8

const (
	kindQP kind = iota
	kindAH
	kindSRQ
	kindMW
	kindDevx // any that a DEVX command has made, but a QP
	kindMR
	kindCQ
	kindUmem
	kindDM
	kindXRCD
	kindPD
)

// An Object is anything that a context owns.
type Object interface {
	// String names it, as in "QP 0x11a".
	fmt.Stringer

	Context() *Context
	base() *object
}

// A preparer is an Object that the kernel must look at before it is destroyed.
type preparer interface{ prepareToDestroy() error }

// A releaser is an Object that leaves the kernel something to do once it is destroyed.
type releaser interface{ release() }

// object is what every Object has.
type object struct {
	ctx    *Context
	kind   kind
	serial uint64 // 0 once it is destroyed
	pins   []pin
	// resource is the card's object, or stands for one that only the kernel has.
	resource nic.Object
}

func (o *object) base() *object { return o }

// Context returns the object's owner.
func (o *object) Context() *Context { return o.ctx }

// Destroyed reports whether the object is gone.
func (o *object) Destroyed() bool { return o.serial == 0 }

// checkOwn refuses objects that are gone, or are another context's.
func (c *Context) checkOwn(objects ...Object) error {
	for _, it := range objects {
		if err := c.owner.Check(it.base().resource); err != nil {
			return err
		}
	}
	return nil
}

// checkCreate finds out whether c can have one more object that the card knows nothing of.
func (c *Context) checkCreate(needs ...Object) error {
	return cmp.Or(c.Failure(), c.checkOwn(needs...))
}

// adopt makes c the owner of a new object.
func (c *Context) adopt(it Object, k kind, resource nic.Object, pins ...pin) {
	c.serial++
	o := it.base()
	o.ctx, o.kind, o.serial, o.resource = c, k, c.serial, resource
	o.repin(pins...)
	c.objects[o.serial] = it
	c.noteCreated(it)
}

// Destroy frees an object that nothing uses.
func Destroy(it Object) error {
	o := it.base()
	c := o.ctx
	if p, ok := it.(preparer); ok && !o.Destroyed() && !c.owner.Closing {
		if err := p.prepareToDestroy(); err != nil {
			return err
		}
	}
	if err := c.Device.Destroy(&c.owner, o.resource); err != nil {
		return err
	}
	if r, ok := it.(releaser); ok {
		r.release()
	}
	c.noteDestroyed(c.objects[o.serial]) // it may be a driver's wrapper
	o.unpinAll()
	delete(c.objects, o.serial)
	o.serial = 0
	return nil
}
