package pci

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/mlx5"
)

// An eq is an event queue: a ring that the card fills, like a CQ, and that has an interrupt.
// A driver makes one for the answers to commands, one for errors and changes of the port,
// and one for each processor, to which CQs send their completion events.
type eq struct {
	plain
	guest  *guest
	place  firmware.Place
	shape  mlx5.Ring
	types  uint64 // a bit for each ifc.EventType that it takes
	vector int

	produced, consumed uint32
	// armed says that the driver waits for an interrupt. It gets one for each arming.
	armed bool
}

func eqsOf(g *guest) *numbered[*eq] { return &g.eqs }

var eqCommands = firmware.Table{
	ifc.OpCreateEQ:  {Kind: firmware.Create, In: ifc.CreateEQIn.Size, Run: on((*guest).createEQ)},
	ifc.OpDestroyEQ: destructor(eqsOf),
}

func (g *guest) createEQ(c *firmware.Command) error {
	in, f, eqc := ifc.CreateEQIn, ifc.EQC, ifc.CreateEQIn.EQC.Bytes(c.In)
	err := firmware.CheckRanges(eqc,
		firmware.Range{Field: f.LogEQSize, Most: logMaxEQSize}, firmware.Range{Field: f.Intr, Most: msixVectors - 1})
	if err != nil {
		return err
	}
	q := &eq{
		guest: g, shape: mlx5.NewRing(1<<f.LogEQSize.Get(eqc), ifc.EQE.Size),
		types: be.Uint64(in.EventBitmask.Bytes(c.In)), vector: int(f.Intr.Get(eqc)),
	}
	pages := pagesOf(in.PAS.Bytes(c.In), q.shape.Size(), f.LogPageSize.Get(eqc), f.PageOffset.Get(eqc))
	if q.place, err = g.Locate(pages, noRecord); err != nil {
		return err
	}
	return g.eqs.create(c, q)
}

// push adds an entry. A driver sizes the ring for all the events that can be outstanding.
func (q *eq) push(eqe []byte) {
	if q.Destroyed() {
		return
	}
	ifc.EQE.Owner.Set(eqe, uint64(q.shape.Owner(q.produced)))
	if err := publish(q.place.Space, q.place.Buffer+uint64(q.shape.Offset(q.produced)), eqe); err != nil {
		q.guest.warn("an event was lost", nic.ErrNotPinnable.Because("the ring of %s is %v", q.String(), err))
		return
	}
	q.produced++
	q.interrupt()
}

// update takes the driver's count of the entries that it has read.
func (q *eq) update(consumed uint32, arm bool) {
	q.consumed, q.armed = consumed, q.armed || arm
	q.interrupt()
}

func (q *eq) interrupt() {
	if fd := q.guest.vectors[q.vector]; q.armed && fd >= 0 && (q.produced-q.consumed)&lastNumber != 0 {
		q.armed = false
		_, _ = unix.Write(fd, binary.NativeEndian.AppendUint64(nil, 1)) // it fails only if one is pending
	}
}

// Vectors implements vfio.Device.
func (g *guest) Vectors() int { return len(g.vectors) }

// SetVector implements vfio.Device.
func (g *guest) SetVector(vector, eventFD int) {
	g.fabric.Lock()
	defer g.fabric.Unlock()
	if old := g.vectors[vector]; old >= 0 {
		_ = unix.Close(old) // an eventfd has nothing to lose
	}
	g.vectors[vector] = eventFD
	for _, q := range g.eqs.objects {
		q.interrupt()
	}
}

func (g *guest) hasEQFor(t ifc.EventType) bool {
	for _, q := range g.eqs.objects {
		if q.types>>t&1 != 0 {
			return true
		}
	}
	return false
}

// post puts an event in each EQ that takes its type.
func (g *guest) post(eqe []byte) {
	for _, q := range g.eqs.objects {
		if q.types>>ifc.EQE.Type.Get(eqe)&1 != 0 {
			q.push(eqe)
		}
	}
}

// Raise implements firmware.Host.
func (g *guest) Raise(e firmware.Event) { g.post(e.EQE()) }

// EQ implements firmware.Host.
func (g *guest) EQ(number uint32) (func(firmware.Event), error) {
	q, err := g.eqs.find(number)
	return func(e firmware.Event) { q.push(e.EQE()) }, err
}

// announce tells of the port. A driver learns of a fatal error from the init segment, which it polls.
func (g *guest) announce(event diag.Async) {
	subtype, ok := map[diag.Async]uint64{diag.PortActive: ifc.PortActive, diag.PortError: ifc.PortDown}[event]
	if ok {
		eqe := make([]byte, ifc.EQE.Size)
		f := ifc.EQE
		fill(eqe, []setting{{f.Type, uint64(ifc.EventPortChange)}, {f.SubType, subtype}, {f.Port, nic.PortNumber}})
		g.post(eqe)
	}
}
