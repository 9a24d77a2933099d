package uverbs

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
)

var errBadHandle = &diag.Reason{
	Name: "bad_handle", Errno: syscall.EINVAL,
	Fix: "use an object only with the context that made it, and only until it is destroyed",
}

var errNoHandle = &diag.Reason{Name: errBadHandle.Name, Errno: syscall.ENOENT, Fix: errBadHandle.Fix}

// A handle names an object within one file, so no client can name another's.
// They count up, which keeps a stale one from naming a newer object.
type handle uint32

// A forgetter is an object of which the file keeps more than its handle.
type forgetter interface {
	// forget follows the object's destruction, and returns the response to that.
	forget(f *file) any
}

// add gives a new object its handle. The object goes again if the program
// cannot be told.
func (r *request) add(o any) handle {
	for r.lastHandle++; r.objects[r.lastHandle] != nil; {
		r.lastHandle++
	}
	h := r.lastHandle
	r.objects[h] = o
	r.undo = func() { _, _ = r.remove(h) } // nothing can be using it yet
	return h
}

func (f *file) remove(h handle) (response any, err error) {
	if o, ok := f.objects[h].(ibcore.Object); ok {
		if err := ibcore.Destroy(o); err != nil {
			return nil, err
		}
	}
	if o, ok := f.objects[h].(forgetter); ok {
		response = o.forget(f)
	}
	delete(f.objects, h)
	return response, nil
}

// lookup returns the object of a handle, which the program gave as field.
func lookup[T any, H uint32 | uint64](r *request, field string, h H) T {
	o, ok := r.objects[handle(h)].(T)
	if r.objects[handle(h)] == nil || H(handle(h)) != h {
		r.fail(errNoHandle.Because("%s has the handle %d, and this context has no such object", field, h))
	} else if !ok {
		r.fail(errBadHandle.Because("%s has the handle %d, which in this context is of another type", field, h))
	} else if q, ok := any(o).(*queuePair); ok {
		r.qpn = q.Number
	}
	return o
}

// object returns the object that an attribute names.
func object[T any](r *request, field string, id abi.AttrID) T {
	return lookup[T](r, field, r.word(id))
}

// destroy returns the verb that destroys a T, whose handle is in attribute id.
func destroy[T any](field string, id abi.AttrID) func(*request) error {
	return func(r *request) error {
		object[T](r, field, id)
		return r.do(func() error {
			awaitAcks := r.expectAcks(handle(r.word(id)))
			response, err := r.remove(handle(r.word(id)))
			if response != nil {
				awaitAcks(response)
				r.output(abi.DestroyResp, response)
			}
			return err
		})
	}
}
