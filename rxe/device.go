package rxe

import (
	"net/netip"
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// DefaultGIDIndex is the RoCE v2 entry of a device's own address.
const DefaultGIDIndex = 3

// Device is an open card, with one port.
type Device struct {
	fabric *Fabric
	card   *ibcore.Device
	ctx    *ibcore.Context

	// The fabric's lock guards the rest, and all the driver's state in other types.
	heap      mem.Heap
	space     mem.Space            // the card's way to heap
	queues    map[uint32]completer // by the user index that CQEs carry
	lastIndex uint32
	cqs       map[*CQ]struct{}
	events    mailbox[Event]
	notices   []*Subscription

	// Scratch space, so that posting and polling allocate nothing.
	cqe      mlx5.CQE
	wqe      mlx5.SendWQE
	bytes    []byte
	segments []mlx5.Data
}

func openDevice(f *Fabric, card *ibcore.Device) (d *Device, err error) {
	d = &Device{fabric: f, card: card, queues: map[uint32]completer{}, cqs: map[*CQ]struct{}{}}
	d.space = &d.heap
	d.ctx, err = card.Open(0, d.handleEvent)
	return d, err
}

func (d *Device) handleEvent(event diag.Async) {
	if event != diag.DeviceFatal {
		d.events.put(Event{Type: EventType(event)})
		return
	}
	err := public(d.ctx.Failure())
	d.events.put(Event{Type: DeviceFatal, Err: err})
	d.events.end(err)
	for _, s := range d.notices {
		s.box.end(err)
	}
	for c := range d.cqs {
		c.changed.fire()
	}
}

func (d *Device) lock()   { d.fabric.host.Lock() }
func (d *Device) unlock() { d.fabric.host.Unlock() }

// do executes a verb under the lock.
func (d *Device) do(verb string, qpn roce.QPN, run func() error) error {
	return public(d.ctx.Do(d.ctx.Call(verb, qpn), run))
}

// Name returns a name such as mlx5_0.
func (d *Device) Name() string { return d.card.Name }

// MTU returns the port's active MTU.
func (d *Device) MTU() roce.MTU { return d.card.MTU }

// GID returns the device's own address: the entry at DefaultGIDIndex.
func (d *Device) GID() roce.GID {
	d.lock()
	defer d.unlock()
	entry, _ := d.card.GID(DefaultGIDIndex)
	return entry.GID
}

// GIDs returns the GID table up to its last entry. As on a ConnectX, each address
// fills two entries, and the link-local one comes first. An empty entry is zero.
func (d *Device) GIDs() (table []roce.GID) {
	d.lock()
	defer d.unlock()
	for i := range nic.MaxGIDs {
		if entry, ok := d.card.GID(i); ok {
			table = append(append(table, make([]roce.GID, i-len(table))...), entry.GID)
		}
	}
	return table
}

// AddAddress gives the port one more address, which the fabric's devices can reach.
func (d *Device) AddAddress(addr netip.Addr) error {
	d.lock()
	defer d.unlock()
	address, _ := d.card.GID(0) // for its interface
	address.GID = roce.GIDFromAddr(addr)
	return public(d.card.AddAddress(address.Address))
}

// RemoveAddress empties the entries of the GID table that hold addr.
func (d *Device) RemoveAddress(addr netip.Addr) error {
	d.lock()
	defer d.unlock()
	return public(d.card.RemoveAddress(roce.GIDFromAddr(addr)))
}

// PKeys returns the partition table.
func (d *Device) PKeys() []roce.PKey {
	d.lock()
	defer d.unlock()
	return slices.Clone(d.card.PKeys)
}

// SetPKeys replaces the partition table. QPs keep their indices into it.
func (d *Device) SetPKeys(keys ...roce.PKey) error {
	d.lock()
	defer d.unlock()
	return public(d.card.SetPKeys(keys))
}

// Counters returns the port's counters under a ConnectX's names, and the
// bad_pkey_cntr and qkey_viol_cntr of ibv_query_port.
func (d *Device) Counters() map[string]uint64 {
	d.lock()
	defer d.unlock()
	counters := d.card.Counters.ByName()
	counters["bad_pkey_cntr"], counters["qkey_viol_cntr"] = uint64(d.card.PKeyViolations), uint64(d.card.QKeyViolations)
	return counters
}

// newUserIndex returns the name under which the card will report a queue.
func (d *Device) newUserIndex() uint32 {
	for {
		d.lastIndex = (d.lastIndex + 1) % (1 << 24)
		if d.queues[d.lastIndex] == nil {
			return d.lastIndex
		}
	}
}
