// Package fabric runs the cards of one rxed, and the link between them.
//
// A real card works by itself, all the time. Here one loop does the work of all the
// cards, in steps: it hands each the packets that are for it, polls its doorbells, fires
// its timers, and takes the packets that it sends. The link stands for the cables and the
// switch. "Fabric" means all that together: the part of the network that rxed can see into.
//
// One lock guards a Fabric and all that hangs from it. Unless a method says otherwise its
// caller holds that lock, and every callback runs under it.
//
// Start with Fabric.step.
package fabric

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// Config is what is fixed when a fabric is made.
type Config struct {
	// TimeScale stretches every timeout; 0 means 1.
	TimeScale float64
	// Virtual stops the clock. Nothing then happens but in RunPending, Await and Sleep.
	Virtual bool
}

// Fabric is some cards and the link that they share.
type Fabric struct {
	*transport.Engine

	// Notices tells of GIDs and multicast groups that come and go.
	Notices diag.Feed[Notice]
	// Changes names a card whose tables, state or counters have changed.
	Changes diag.Feed[*nic.Card]
	// Partitioned, if set, reports whether what src sends to a group is kept from c.
	Partitioned func(src roce.GID, c *nic.Card) bool

	// Paused, if set, reports whether the cards must stand still for now. Verbs go on.
	Paused func() bool
	// LinkIsWatched, if set, reports whether anything records or disturbs the packets that
	// pass between the cards. Until it is set, something is taken to.
	LinkIsWatched func() bool

	virtual bool
	epoch   time.Time
	mu      sync.Mutex
	waiters atomic.Int32
	runner  runner

	lifetime    context.Context // ends at Close
	endLifetime context.CancelCauseFunc

	link   tap.Link
	cards  []*nic.Card
	byGID  atomic.Pointer[map[roce.GID]*nic.Card] // replaced whole, so that links can read it
	groups map[roce.GID]*group

	arrived  [][]byte
	packet   roce.Packet
	stepping bool
	sealing

	announced  []diag.Counters // by the card's index
	counterLag *timer.Timer
	slowLag    atomic.Int64 // a time.Duration
}

// New returns a fabric with no cards and no link. Start sets it going.
func New(config Config) *Fabric {
	f := &Fabric{virtual: config.Virtual, epoch: time.Now(), groups: map[roce.GID]*group{}}
	f.Engine = transport.NewEngine(network{f})
	f.TimeScale = cmp.Or(config.TimeScale, 1)
	f.lifetime, f.endLifetime = context.WithCancelCause(context.Background())
	f.counterLag = f.Timers.New(f.publishCounters)
	f.byGID.Store(&map[roce.GID]*nic.Card{})
	return f
}

// AddCard adds the next card: mlx5_0, then mlx5_1, and so on.
func (f *Fabric) AddCard(config nic.Config) (*nic.Card, error) {
	c, err := nic.New(len(f.cards), config, f.Engine, network{f})
	if err != nil {
		return nil, err
	}
	f.cards = append(f.cards, c)
	f.announced = append(f.announced, diag.Counters{})
	return c, nil
}

// Cards returns the cards in the order in which they were added.
func (f *Fabric) Cards() []*nic.Card { return f.cards }

// Lock takes the fabric's lock and brings its clock up to date.
func (f *Fabric) Lock() {
	f.waiters.Add(1)
	f.mu.Lock()
	f.waiters.Add(-1)
	f.tick()
}

// Unlock makes what the caller did visible, and has the cards carry it on.
func (f *Fabric) Unlock() {
	f.Commit()
	f.noteCounters()
	f.wakeRunner()
	f.mu.Unlock()
}

func (f *Fabric) tick() {
	if !f.virtual {
		f.Timers.Advance(time.Since(f.epoch))
	}
}

// Epoch returns the instant from which the fabric's clock, and so the timestamps
// of events and CQEs, count. It needs no lock.
func (f *Fabric) Epoch() time.Time { return f.epoch }

// Virtual reports whether the clock is virtual. It needs no lock.
func (f *Fabric) Virtual() bool { return f.virtual }
