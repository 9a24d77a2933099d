// Package nic is the card: devices on a fabric, the objects that programs make
// on them, and the loop that moves their packets.
//
// One lock guards a Fabric and all that hangs from it. Unless a method says
// otherwise its caller holds that lock, and every callback runs under it.
package nic

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// Config is what is fixed when a fabric is made.
type Config struct {
	// TimeScale stretches every timeout; 0 means 1.
	TimeScale float64
	// Memlock is how many bytes each process may pin, or 0 for any number.
	Memlock uint64
	// Virtual stops the clock. Nothing then happens but in Settle, Await and Sleep.
	Virtual bool
}

// Fabric is some devices and the link that they share.
type Fabric struct {
	transport.Engine

	// Notices tells of GIDs and multicast groups that come and go.
	Notices diag.Feed[Notice]
	// Changes names a device whose tables, state or counters have changed.
	Changes diag.Feed[*Device]
	// Intercept, if set, sees each verb before it runs, and may refuse it.
	Intercept func(Call) error
	// Severed, if set, reports whether what src sends to a group is kept from d.
	Severed func(src roce.GID, d *Device) bool

	config  Config
	epoch   time.Time
	mu      sync.Mutex
	waiters atomic.Int32
	runner  runner

	lifetime    context.Context // ends at Close
	endLifetime context.CancelCauseFunc

	link    tap.Link
	devices []*Device
	owners  atomic.Pointer[map[roce.GID]*Device] // replaced whole, so that links can read it
	groups  map[roce.GID]*group
	pinned  map[int]uint64 // bytes, by PID

	registers  []*Register // those that serve a queue
	records    mem.Batch
	arrived    [][]byte
	packet     roce.Packet
	stepping   bool
	counterLag *timer.Timer
	slowLag    atomic.Int64 // a time.Duration
}

// New returns a fabric with no devices and no link. Start sets it going.
func New(config Config) *Fabric {
	f := &Fabric{config: config, epoch: time.Now(), groups: map[roce.GID]*group{}, pinned: map[int]uint64{}}
	f.lifetime, f.endLifetime = context.WithCancelCause(context.Background())
	f.TimeScale = cmp.Or(config.TimeScale, 1)
	f.Writer.Lost = f.reportLost
	f.counterLag = f.Timers.New(f.publishCounters)
	f.owners.Store(&map[roce.GID]*Device{})
	return f
}

// Lock takes the fabric's lock and brings its clock up to date.
func (f *Fabric) Lock() {
	f.waiters.Add(1)
	f.mu.Lock()
	f.waiters.Add(-1)
	f.tick()
}

// Unlock makes what the caller did visible, and has the card carry it on.
func (f *Fabric) Unlock() {
	f.Commit()
	f.noteCounters()
	f.rouse()
	f.mu.Unlock()
}

func (f *Fabric) tick() {
	if !f.config.Virtual {
		f.Timers.Advance(time.Since(f.epoch))
	}
}

// Epoch returns the instant from which the fabric's clock, and so the timestamps
// of events and CQEs, count. It needs no lock.
func (f *Fabric) Epoch() time.Time { return f.epoch }

// Virtual reports whether the clock is virtual. It needs no lock.
func (f *Fabric) Virtual() bool { return f.config.Virtual }

// Devices returns the devices in the order in which they were added.
func (f *Fabric) Devices() []*Device { return f.devices }

// Owner returns the device that has gid, or nil. It needs no lock.
func (f *Fabric) Owner(gid roce.GID) *Device { return (*f.owners.Load())[gid] }

// Owns reports whether one of the devices has addr. It needs no lock.
func (f *Fabric) Owns(addr netip.Addr) bool { return f.Owner(roce.GIDFromAddr(addr)) != nil }

// Isolated reports whether the devices are all that can be reached. It needs no lock.
func (f *Fabric) Isolated() bool { return f.runner.linkFD < 0 }
