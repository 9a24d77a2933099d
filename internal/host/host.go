// Package host puts together what a real machine has once it has booted: cards, the
// network that they are plugged into, their addresses, and the kernel's connection
// manager (CM). Captures and fault rules wrap the link. The command and the Go API
// both begin at Start.
package host

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rxed/rxed/internal/check"
	"github.com/rxed/rxed/internal/diagnose"
	"github.com/rxed/rxed/internal/fault"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/netdev"
	"github.com/rxed/rxed/internal/nic/ethernet"
	"github.com/rxed/rxed/internal/pci"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// Config describes a host. The zero Config is one device with no link to others.
type Config struct {
	ibcore.Config

	// Devices is how many there are; 0 means 1.
	Devices int
	// Functions is how many more cards there are, for virtual machines to drive.
	Functions int
	// MTU is the active MTU; 0 means the largest that fits the link.
	MTU roce.MTU
	// PKeys holds the partition table of each device that does not have the default.
	PKeys [][]roce.PKey
	// GIDHoles is the ibcore.DeviceConfig.Holes of every device.
	GIDHoles []int

	// UDP, or TAP and its Addrs, are the link to other hosts. Each device takes
	// one address in turn, and the first takes any that remain.
	UDP   []netip.Addr
	TAP   string
	Addrs []netip.Prefix

	// Capture, if set, receives every packet in the pcap format.
	Capture io.Writer
	// CaptureFile, if set, is created and takes the place of Capture. It may be a
	// pipe, whose reader never keeps the fabric locked.
	CaptureFile string
	// Faults are in force from the start.
	Faults []fault.Rule
	// Seed fixes every random choice.
	Seed uint64
}

// Host is a running fabric and its kernel.
type Host struct {
	*ibcore.Core
	CM     *cma.Manager
	Faults *fault.Injector
	// Functions are the cards that this kernel leaves to guests.
	Functions []*pci.Function
	// Checker watches nobody until it is asked to.
	Checker *check.Checker

	frames     ethernet.Switch
	capture    *capture      // or nil
	stack      *netdev.Stack // nil if there is no link to other hosts
	closing    sync.Once
	captureErr error
}

// Start returns a running host.
func Start(config Config) (*Host, error) {
	config.Devices = cmp.Or(config.Devices, 1)
	if err := config.check(); err != nil {
		return nil, err
	}
	devices, err := config.plan()
	if err != nil {
		return nil, err
	}
	h := &Host{Core: ibcore.New(config.Config)}
	h.Diagnoser = diagnose.New(h.Fabric)
	h.ExplainVersions()
	h.useRoutes(&config)
	h.Faults = fault.New(h.Core, config.Seed)
	h.Checker = check.New(h.Core)
	link, err := h.openLink(&config, devices)
	if err != nil {
		h.stack.Close()
		return nil, err
	}
	if err = h.Start(link); err != nil {
		h.stack.Close()
		return nil, errors.Join(err, h.capture.close())
	}
	if err = h.populate(&config, devices, link.Info().MTU); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	if err = h.followCarrier(&config); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// check comes before anything is allocated or created.
func (config *Config) check() error {
	outside := len(config.UDP) > 0 || config.TAP != ""
	switch {
	case config.Devices < 1 || config.Devices > sysfs.MaxDevices:
		return fmt.Errorf("the number of devices must be from 1 to %d, not %d", sysfs.MaxDevices, config.Devices)
	case len(config.UDP) > 0 && config.TAP != "":
		return errors.New("a fabric has one link: give a UDP address or a TAP interface, not both")
	case (config.TAP != "") != (len(config.Addrs) > 0):
		return errors.New("a TAP interface and its address go together: give both")
	case config.Virtual && outside:
		return errors.New("a fabric on a virtual clock cannot have a link to other hosts")
	case !(config.TimeScale == 0 || config.TimeScale >= minTimeScale && config.TimeScale <= maxTimeScale):
		return fmt.Errorf("the time scale must be from %g to %g, not %g", minTimeScale, maxTimeScale, config.TimeScale)
	}
	return nil
}

// The longest timeout, times the greatest scale, still fits a time.Duration.
const minTimeScale, maxTimeScale = 1e-6, 1e3

// openLink stacks the links. The capture is the card's view: what it sent, and what
// reached it from outside. So fault rules act on the far side of it.
func (h *Host) openLink(config *Config, devices []ibcore.DeviceConfig) (tap.Link, error) {
	outside, err := h.openOutside(config, devices)
	if err != nil {
		return nil, err
	}
	if h.capture, err = h.openCapture(config); err != nil {
		if outside != nil {
			err = errors.Join(err, outside.Close())
		}
		return nil, err
	}
	h.bridge(config, outside)
	h.LinkIsWatched = func() bool { return h.capture != nil || h.Faults.ActsOnPackets() }
	link := tap.Loopback()
	if outside != nil {
		link = tap.Switch(h.Owns, h.capture.wrapIn(h.Faults.In(outside)))
	}
	return h.capture.wrapOut(h.Faults.Out(link)), nil
}

// openOutside returns the link to other hosts, or nil if there is none.
func (h *Host) openOutside(config *Config, devices []ibcore.DeviceConfig) (link tap.Link, err error) {
	if len(config.UDP) == 0 && config.TAP == "" {
		return nil, nil
	}
	if h.stack, err = netdev.Open(); err != nil {
		return nil, err
	}
	if config.TAP != "" {
		return tap.OpenTAP(config.TAP, slices.Concat(config.Addrs, linkLocalPrefixes(devices))...)
	}
	subnets, err := config.udpSubnets()
	if err != nil {
		return nil, err
	}
	if link, err = tap.ListenUDP(config.UDP...); err != nil {
		return nil, err
	}
	if config.Strict {
		link = neighbourLink{link, h.stack}
	}
	return &limitedGroups{Link: withLinkLocal(link, subnets)}, nil
}

// wallClock stamps packets. A virtual clock starts at 1970, so that a replay's
// capture is the same to the byte.
func (h *Host) wallClock() time.Time {
	if h.Virtual() {
		return time.Unix(0, 0).Add(h.Timers.Now())
	}
	return time.Now()
}

func (h *Host) populate(config *Config, devices []ibcore.DeviceConfig, linkMTU int) error {
	fits := roce.MTUAtMost(linkMTU - roce.MaxOverhead)
	if config.MTU > fits || !fits.Valid() {
		return fmt.Errorf("an RDMA MTU of %v and %d bytes of headers do not fit the link's MTU of %d",
			cmp.Or(config.MTU, roce.MTU256), roce.MaxOverhead, linkMTU)
	}
	h.Lock()
	defer h.Unlock()
	for i, device := range devices {
		device.MTU = cmp.Or(config.MTU, fits)
		if i < len(config.PKeys) {
			device.PKeys = config.PKeys[i]
		}
		if _, err := h.AddDevice(device); err != nil {
			return err
		}
	}
	if err := h.addFunctions(config.Functions, linkMTU); err != nil {
		return err
	}
	h.CM = cma.New(h.Core, config.cmRandom(h.Isolated()))
	h.CM.Lossy = h.Faults.Lossy
	_, err := h.Faults.Add(config.Faults...)
	return err
}

// cmRandom returns the source of the CM's IDs, ports and PSNs. Towards other hosts
// they must differ on each run, or a restart's requests look like duplicates.
func (config *Config) cmRandom(isolated bool) *rand.Rand {
	const stream = 'c'
	if isolated {
		return rand.New(rand.NewPCG(config.Seed, stream))
	}
	return rand.New(rand.NewPCG(rand.Uint64(), stream))
}

// Close stops the host, and reports whether its capture is whole. It takes the lock.
func (h *Host) Close() error {
	h.stack.Close()
	err := h.Fabric.Close()
	h.closing.Do(func() { h.captureErr = h.capture.close() })
	return errors.Join(err, h.captureErr)
}
