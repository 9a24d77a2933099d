package transport

// turns is a queue in which each member stands at most once. Members hold their own
// links, so joining costs no allocation.
type turns[T interface {
	comparable
	inTurns() *place[T]
}] struct{ first, last T }

// place is what a member of turns embeds.
type place[T any] struct {
	waiting bool
	behind  T
}

func (p *place[T]) inTurns() *place[T] { return p }

func (t *turns[T]) empty() bool {
	var none T
	return t.first == none
}

// add puts a member at the end, unless it is waiting already.
func (t *turns[T]) add(member T) {
	p := member.inTurns()
	if p.waiting {
		return
	}
	p.waiting = true
	if t.empty() {
		t.first = member
	} else {
		t.last.inTurns().behind = member
	}
	t.last = member
}

// next takes the first member out.
func (t *turns[T]) next() T {
	member := t.first
	p := member.inTurns()
	t.first = p.behind
	*p = place[T]{}
	return member
}
