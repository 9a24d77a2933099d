package nic

import (
	"maps"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
)

var (
	// ErrTooMany is the reason when a card has all the objects of a kind that it can.
	ErrTooMany = &diag.Reason{Name: "too_many_objects", Errno: syscall.ENOMEM}
	// ErrNoObject is the reason when a number names none of an owner's objects.
	ErrNoObject = &diag.Reason{Name: "no_such_object", Errno: syscall.EINVAL}
)

// lastNumber is the greatest number of an object, which has 24 bits.
const lastNumber = 1<<24 - 1

// A table holds a card's objects of one kind, by number. Numbers count up and skip
// those in use, so a stale one does not soon name a new object. None is 0.
type table[T Object] struct {
	kind        string
	limit       int
	first, last uint32
	latest      uint32
	objects     map[uint32]T
}

func newTable[T Object](kind string, limit int, first, last uint32) table[T] {
	return table[T]{kind: kind, limit: min(limit, int(last-first)+1), first: first, last: last, objects: map[uint32]T{}}
}

// add gives an object the next free number.
func (t *table[T]) add(card string, it T) (uint32, error) {
	if len(t.objects) == t.limit {
		return 0, ErrTooMany.Because("%s has %d of this kind of object, its limit: %s", card, t.limit, t.kind)
	}
	for taken := true; taken; _, taken = t.objects[t.latest] {
		t.latest++
		if t.latest < t.first || t.latest > t.last {
			t.latest = t.first
		}
	}
	t.objects[t.latest] = it
	return t.latest, nil
}

func (t *table[T]) remove(number uint32) { delete(t.objects, number) }

// find returns an object of o's. It does not say whether another owner has the number.
func (t *table[T]) find(o *Owner, number uint32) (found T, err error) {
	it, ok := t.objects[number]
	if !ok || it.resource().owner != o {
		return found, ErrNoObject.Because("this context has no %s %#x", t.kind, number)
	}
	return it, nil
}

// sorted returns all the objects by number.
func (t *table[T]) sorted() []T {
	all := make([]T, 0, len(t.objects))
	for _, number := range slices.Sorted(maps.Keys(t.objects)) {
		all = append(all, t.objects[number])
	}
	return all
}
