// Package rxe is verbs for Go programs, on software RDMA devices that live in the
// program's own process.
//
// It is an mlx5 driver like any other: posting writes WQEs into a ring, polling
// parses CQEs, and every message crosses the fabric's link as RoCEv2 packets.
//
// All methods are safe for concurrent use. The card reads and writes registered
// memory between the post of a request and its completion, and posting and
// polling synchronise with it, so a correct program is clean under -race.
//
// Start with Open and the examples. For tests, package rxetest connects two ends in one call.
package rxe

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/roce"
)

// Config describes a fabric. The zero Config is one device that opens no socket.
type Config struct {
	// Devices is how many there are; 0 means 1.
	Devices int
	// MTU is the active MTU; 0 means the largest that fits the link.
	MTU roce.MTU
	// PKeys holds the partition table of each device in turn. One that is missing
	// or empty is the default partition.
	PKeys [][]roce.PKey

	// UDP links the fabric to other hosts through port 4791 of these addresses.
	// Each device takes one in turn, and the first takes any that remain.
	UDP []netip.Addr
	// TAP links it through a TAP interface instead, as a host that has Addrs.
	TAP   string
	Addrs []netip.Prefix

	// Capture, if set, receives every packet in the pcap format. The card waits
	// while it is written to.
	Capture io.Writer
	// Faults are in force from the start.
	Faults []Fault
	// Seed fixes every random choice.
	Seed uint64
	// TimeScale stretches transport and CM timeouts; 0 means 1.
	TimeScale float64
	// Memlock is how many bytes may be registered or used for queues, as
	// RLIMIT_MEMLOCK is; 0 means any number.
	Memlock uint64
	// Strict refuses all that Linux or a ConnectX does, where rxed would otherwise warn and go on.
	// 127.0.0.1 then has no device, and with no Memlock the process's own RLIMIT_MEMLOCK holds.
	Strict bool

	// Check looks for the bugs that pass by luck, such as a buffer that is changed before
	// its completion is polled. Fabric.Findings returns them.
	Check bool

	// VirtualClock stops time. The card then runs only within calls, and whenever a
	// call waits with nothing else to do, time jumps to the next timeout. A program
	// that uses such a fabric from one goroutine replays exactly.
	VirtualClock bool
}

// Fabric is some devices and the link between them.
type Fabric struct {
	host    *host.Host
	devices []*Device

	checked  bool
	findings []error // under the lock
}

func init() {
	host.Of = func(fabric any) *host.Host { return fabric.(*Fabric).host }
	host.WrapMemory = func(fabric any, wrap func(mem.Space) mem.Space) {
		for _, d := range fabric.(*Fabric).devices {
			d.space = wrap(d.space)
		}
	}
	host.ContextsOf = func(fabric any) (contexts []*ibcore.Context) {
		for _, d := range fabric.(*Fabric).devices {
			contexts = append(contexts, d.ctx)
		}
		return contexts
	}
}

// Open starts a fabric.
func Open(config Config) (*Fabric, error) {
	h, err := host.Start(host.Config{
		Config: ibcore.Config{
			TimeScale: config.TimeScale, Memlock: config.Memlock, Virtual: config.VirtualClock, Strict: config.Strict,
		},
		Devices: config.Devices, MTU: config.MTU, PKeys: config.PKeys,
		UDP: config.UDP, TAP: config.TAP, Addrs: config.Addrs,
		Capture: config.Capture, Seed: config.Seed,
	})
	if err != nil {
		return nil, public(err)
	}
	f := &Fabric{host: h}
	if err := f.openDevices(&config); err != nil {
		return nil, errors.Join(public(err), h.Close())
	}
	return f, nil
}

func (f *Fabric) openDevices(config *Config) error {
	f.host.Lock()
	defer f.host.Unlock()
	if config.Check {
		f.startChecks()
	}
	for _, card := range f.host.Devices() {
		d, err := openDevice(f, card)
		if err != nil {
			return err
		}
		f.devices = append(f.devices, d)
	}
	_, err := f.host.Faults.Add(rulesOf(config.Faults)...) // now the devices hear what they do at once
	return err
}

// Device returns mlx5_0, mlx5_1 and so on. It panics if there is no such device.
func (f *Fabric) Device(index int) *Device { return f.devices[index] }

// Devices returns all the devices.
func (f *Fabric) Devices() []*Device { return slices.Clone(f.devices) }

// Now returns the time on the fabric's clock since it was opened.
func (f *Fabric) Now() time.Duration {
	f.host.Lock()
	defer f.host.Unlock()
	return f.host.Timers.Now()
}

// Sleep lets d pass on the fabric's clock. It fails if the fabric closes first.
func (f *Fabric) Sleep(ctx context.Context, d time.Duration) error {
	return public(f.host.Sleep(ctx, d))
}

// Close stops the devices and closes the link. Outstanding work is flushed, and
// calls that wait return. The error, if any, is that of the link or the capture.
func (f *Fabric) Close() error { return f.host.Close() }
