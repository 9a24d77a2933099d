package nic

import (
	"container/list"
	"fmt"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
)

var (
	// ErrInUse is the reason when something keeps an object from being destroyed.
	ErrInUse     = &diag.Reason{Name: "object_in_use", Errno: syscall.EBUSY}
	errDestroyed = &diag.Reason{Name: "object_destroyed", Errno: syscall.EINVAL}
	errForeign   = &diag.Reason{Name: "object_of_another_context", Errno: syscall.EINVAL}
)

// An Owner is one user of a card, such as a verbs context. It can use only the
// objects that it has made, even if it learns the numbers of others.
type Owner struct {
	// PID is the process to which failures are explained, or 0 for the Go API.
	PID int
	// Closing says that its objects are going because it is, and not one by one.
	Closing bool
	// Failure, if set, is a failure of the card that it has outlived. It can then only query and destroy.
	Failure error

	keys ownedKeys
}

// An Object is anything that has a Resource.
type Object interface{ resource() *Resource }

// Resource is what every object has: an owner, the objects that it needs, and those
// that need it.
type Resource struct {
	self      fmt.Stringer
	owner     *Owner
	needs     []need
	users     list.List // of *Resource, oldest first
	destroyed bool

	// These are what is particular to its kind, and may be nil.
	checkIdle func() error
	release   func()
}

type need struct {
	on    *Resource
	entry *list.Element // in on.users
}

func (r *Resource) resource() *Resource { return r }

// Owner returns the object's owner.
func (r *Resource) Owner() *Owner { return r.owner }

// Destroyed reports whether the object is gone.
func (r *Resource) Destroyed() bool { return r.destroyed }

// Users returns how many objects need this one.
func (r *Resource) Users() int { return r.users.Len() }

// Check refuses objects that are gone, or are not o's.
func (o *Owner) Check(objects ...Object) error {
	for _, it := range objects {
		switch r := it.resource(); {
		case r.destroyed:
			return errDestroyed.Because("%s has been destroyed", r.self.String())
		case r.owner != o:
			return errForeign.Because("%s belongs to another context", r.self.String())
		}
	}
	return nil
}

// Track returns a Resource for something of the driver's own, such as an address
// handle, so that it can need the card's objects and be needed by them.
func (o *Owner) Track(self fmt.Stringer, needs ...Object) *Resource {
	r := new(Resource)
	r.init(self, o, needs...)
	return r
}

func (r *Resource) init(self fmt.Stringer, o *Owner, needs ...Object) {
	r.self, r.owner = self, o
	r.Need(needs...)
}

// Need keeps objects from being destroyed before r is.
func (r *Resource) Need(objects ...Object) {
	for _, it := range objects {
		on := it.resource()
		if !slices.ContainsFunc(r.needs, func(n need) bool { return n.on == on }) {
			r.needs = append(r.needs, need{on, on.users.PushBack(r)})
		}
	}
}

func (r *Resource) dropNeeds() {
	for _, n := range r.needs {
		n.on.users.Remove(n.entry)
	}
	r.needs = nil
}

// checkCreate finds out whether o can make one more object, which needs others.
func (c *Card) checkCreate(o *Owner, needs ...Object) error {
	if err := c.failureFor(o); err != nil {
		return err
	}
	return o.Check(needs...)
}

// Destroy frees an object of o's that nothing uses.
func (c *Card) Destroy(o *Owner, it Object) error {
	r := it.resource()
	if err := o.Check(it); err != nil {
		return err
	}
	if r.users.Len() > 0 {
		return ErrInUse.Because("%s is still used by %v", r.self.String(), r.describeUsers())
	}
	if r.checkIdle != nil {
		if err := r.checkIdle(); err != nil {
			return err
		}
	}
	if r.release != nil {
		r.release()
	}
	c.engine.Writer.Commit() // its memory is the driver's to free from here on
	r.dropNeeds()
	r.destroyed = true
	return nil
}

// describeUsers names the first few objects that need r.
func (r *Resource) describeUsers() string {
	const most = 3
	var names []string
	for e := r.users.Front(); e != nil && len(names) < most; e = e.Next() {
		names = append(names, e.Value.(*Resource).self.String())
	}
	return diag.ListSome(names, r.users.Len())
}
