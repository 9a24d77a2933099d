package transport

import "slices"

// turns is a queue that allocates nothing once it has been as long as it gets.
type turns[T any] struct {
	members []T
	served  int // how many at the start have left
}

func (t *turns[T]) empty() bool { return t.served == len(t.members) }

func (t *turns[T]) add(member T) { t.members = append(t.members, member) }

func (t *turns[T]) first() T { return t.members[t.served] }

// next takes the first member out.
func (t *turns[T]) next() T {
	member := t.first()
	t.served++
	if 2*t.served >= len(t.members) {
		t.members, t.served = slices.Delete(t.members, 0, t.served), 0
	}
	return member
}
