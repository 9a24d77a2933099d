package diag

import "slices"

// Feed hands values to its subscribers, in the order in which they subscribed.
// It belongs to the fabric's lock, and subscribers run under that lock: they
// must not block. The zero value is ready.
type Feed[T any] struct {
	subscribers []*func(T)
}

// Subscribe calls receive with each value until cancel is called.
func (f *Feed[T]) Subscribe(receive func(T)) (cancel func()) {
	f.subscribers = append(f.subscribers, &receive)
	return func() {
		// A copy, so that a subscriber may cancel during Publish.
		f.subscribers = slices.DeleteFunc(slices.Clone(f.subscribers), func(s *func(T)) bool { return s == &receive })
	}
}

// Active reports whether anybody would receive a value.
func (f *Feed[T]) Active() bool { return len(f.subscribers) > 0 }

// Publish hands v to every subscriber.
func (f *Feed[T]) Publish(v T) {
	for _, receive := range f.subscribers {
		(*receive)(v)
	}
}
