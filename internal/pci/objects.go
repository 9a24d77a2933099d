package pci

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
)

// A real function keeps its contexts in pages that the guest has given it. This one keeps
// them in rxed's own memory, so each guest has a budget.
const (
	budget     = 1 << 30
	objectCost = 4 << 10 // besides its command
)

// lastNumber is the greatest number of an object, and the mask of its bits.
const lastNumber = 1<<24 - 1

// A record is what a guest keeps on each of its objects, to destroy them all in the end.
type record struct{ serial, cost uint64 }

// A releaser is an object of this package's own, which must hear of its end.
type releaser interface{ release() }

func costOf(in []byte) uint64 { return objectCost + uint64(len(in)) }

func (g *guest) executeAndRecord(kind firmware.Kind, in, out []byte) error {
	if kind == firmware.Create {
		if err := g.afford(costOf(in)); err != nil {
			return firmware.Refuse(in, out, err)
		}
	}
	it, err := g.caller.Execute(in, out)
	switch {
	case err != nil:
	case kind == firmware.Create:
		g.adopt(it, costOf(in))
	case kind == firmware.Destroy:
		g.forget(it)
	}
	return err
}

func (g *guest) afford(cost uint64) error {
	if g.cost+cost <= budget {
		return nil
	}
	return nic.ErrTooMany.Because("the guest's %d objects take %d bytes, it asks for %d more, and the limit is %d",
		len(g.objects), g.cost, cost, budget)
}

// recharge raises the cost of an object that grows.
func (g *guest) recharge(it nic.Object, cost uint64) error {
	r := g.objects[it]
	more := max(cost, r.cost) - r.cost
	err := g.afford(more)
	if err == nil {
		g.cost += more
		g.objects[it] = record{r.serial, r.cost + more}
	}
	return err
}

func (g *guest) adopt(it nic.Object, cost uint64) {
	g.created++
	g.cost += cost
	g.objects[it] = record{g.created, cost}
}

// forget follows the destruction of an object.
func (g *guest) forget(it nic.Object) {
	g.cost -= g.objects[it].cost
	delete(g.objects, it)
	switch it := it.(type) {
	case releaser:
		it.release()
	case *nic.QP:
		delete(g.registrars, it)
		if g.GSI == it.QP {
			g.GSI = nil
		}
	}
}

// destroyAll goes from the newest object to the oldest, and round again for those that
// an older one had come to use.
func (g *guest) destroyAll() {
	for before := len(g.objects) + 1; len(g.objects) < before; {
		before = len(g.objects)
		newestFirst := slices.SortedFunc(maps.Keys(g.objects), func(a, b nic.Object) int {
			return cmp.Compare(g.objects[b].serial, g.objects[a].serial)
		})
		for _, it := range newestFirst {
			if g.Destroy(g.caller.Owner, it) == nil {
				g.forget(it)
			}
		}
	}
}

// pdOrNone returns the protection domain in a field. For 0 it returns one that has no keys.
func (g *guest) pdOrNone(field ifc.Field, context []byte) (pd *nic.PD, err error) {
	if field.IsSet(context) {
		return firmware.Lookup(&g.caller, (*nic.Card).FindPD, field, context)
	}
	if g.noPD == nil || g.noPD.Destroyed() {
		if g.noPD, err = g.CreatePD(g.caller.Owner); err != nil {
			return nil, err
		}
		g.adopt(g.noPD, 0)
	}
	return g.noPD, nil
}

// plain is an object that the card's transport knows nothing of. The others start with one.
type plain struct {
	*nic.Resource
	kind   string
	number uint32
	remove func()
}

func (p *plain) String() string { return fmt.Sprintf("%s %#x", p.kind, p.number) }
func (p *plain) release()       { p.remove() }
func (p *plain) base() *plain   { return p }

type object interface {
	nic.Object
	base() *plain
}

// numbered holds such objects of one kind. Numbers count up, and skip those in use.
type numbered[T object] struct {
	kind              string
	first, last, next uint32
	objects           map[uint32]T
}

func newNumbered[T object](kind string, first, last uint32) numbered[T] {
	return numbered[T]{kind, first, last, first, map[uint32]T{}}
}

// create ends the command that makes it.
func (n *numbered[T]) create(c *firmware.Command, it T, needs ...nic.Object) error {
	if uint32(len(n.objects)) > n.last-n.first {
		return nic.ErrTooMany.Because("the function has %d of this kind of object, its limit: %s",
			len(n.objects), n.kind)
	}
	p := it.base()
	for taken := true; taken; _, taken = n.objects[p.number] {
		p.number = n.next
		n.next = n.first + (n.next-n.first+1)%(n.last-n.first+1)
	}
	p.kind, p.Resource, p.remove = n.kind, c.Owner.Track(p, needs...), func() { delete(n.objects, p.number) }
	n.objects[p.number] = it
	c.Created(it, p.number)
	return nil
}

func (n *numbered[T]) find(number uint32) (T, error) {
	it, ok := n.objects[number]
	if !ok {
		return it, nic.ErrNoObject.Because("the function has no %s %#x", n.kind, number)
	}
	return it, nil
}

// at returns the object whose number is in a field of a context.
func (n *numbered[T]) at(field ifc.Field, context []byte) (T, error) {
	it, err := n.find(field.Get32(context))
	return it, firmware.Blame(field, err)
}

// finder returns the way to the object that a field of a command names in one of a guest's tables.
func finder[T object](field ifc.Field, table func(*guest) *numbered[T]) firmware.Finder {
	return func(c *firmware.Caller, in []byte) (nic.Object, error) {
		return table(c.Host.(*guest)).find(field.Get32(in))
	}
}
