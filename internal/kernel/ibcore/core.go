// Package ibcore is what Linux's ib_core and mlx5_ib decide, between a verb and the card.
//
// A card checks little more than it must to be safe. The rules that programs meet are
// mostly the kernel's: which attributes a QP needs for each move, how much memory a
// process may pin, that each IP address fills two entries of the GID table, and what is
// destroyed, in which order, when a process dies. Address handles and shared XRC domains
// exist only here.
//
// Package uverbs calls this for libibverbs, and package rxe for Go programs. Callers hold
// the fabric's lock unless a method says otherwise.
//
// Start with Context, and then QP.Modify.
package ibcore

import (
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/roce"
)

// DefaultHopLimit is what Linux gives a route unless it is told otherwise.
const DefaultHopLimit = 64

// Config is what is fixed when a Core is made.
type Config struct {
	// TimeScale and Virtual are the fabric's.
	TimeScale float64
	Virtual   bool
	// Memlock is how many bytes each process may pin, or 0 for any number.
	Memlock uint64
	// Strict refuses all that Linux or a card does, also where rxed could go on.
	Strict bool
}

// Core is the kernel of one host, and the fabric that its devices are on.
type Core struct {
	*fabric.Fabric

	// InjectErrno, if set, sees each verb before it runs, and may refuse it.
	InjectErrno func(Call) error
	// HopLimit returns that of the host's route to an address.
	HopLimit func(dst roce.GID) uint8
	// Strict is the Config's. It needs no lock.
	Strict bool
	// VerbObserver, if set, sees verbs and the objects that they make.
	VerbObserver Observer

	current Call   // the one that Execute is running
	created Object // by that
	devices []*Device
	memlock uint64
	pinned  map[int]uint64 // bytes, by PID
}

// New returns a kernel with no devices, on a fabric that has yet to be started.
func New(config Config) *Core {
	f := fabric.New(fabric.Config{TimeScale: config.TimeScale, Virtual: config.Virtual})
	return &Core{
		Fabric: f, HopLimit: func(roce.GID) uint8 { return DefaultHopLimit }, Strict: config.Strict,
		memlock: config.Memlock, pinned: map[int]uint64{},
	}
}

// Devices returns the devices in the order in which they were added.
func (k *Core) Devices() []*Device { return k.devices }

// DeviceOf returns the device of a card, or nil if this kernel does not drive it.
func (k *Core) DeviceOf(card *nic.Card) *Device {
	for _, d := range k.devices {
		if d.Card == card {
			return d
		}
	}
	return nil
}

// DeviceAt returns the device that has gid, or nil.
func (k *Core) DeviceAt(gid roce.GID) *Device { return k.DeviceOf(k.CardAt(gid)) }
