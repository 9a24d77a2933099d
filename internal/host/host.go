// Package host puts a running fabric together from what the user asked for: its
// link, its devices and their addresses, the capture, the faults and the CM. The command and
// the Go API both start here.
package host

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/rxed/rxed/internal/fault"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// Config describes a host. The zero Config is one device with no link to others.
type Config struct {
	nic.Config

	// Devices is how many there are; 0 means 1.
	Devices int
	// MTU is the active MTU; 0 means the largest that fits the link.
	MTU roce.MTU
	// PKeys holds the partition table of each device that does not have the default.
	PKeys [][]roce.PKey

	// UDP, or TAP and its Addrs, are the link to other hosts. Each device takes
	// one address in turn, and the first takes any that remain.
	UDP   []netip.Addr
	TAP   string
	Addrs []netip.Prefix

	// Capture, if set, receives every packet in the pcap format.
	Capture io.Writer
	// Faults are in force from the start.
	Faults []fault.Rule
	// Seed fixes every random choice.
	Seed uint64
}

// Host is a running fabric and its kernel.
type Host struct {
	*nic.Fabric
	CM     *cma.Manager
	Faults *fault.Injector

	capture *tap.Capture
}

// Start returns a running host.
func Start(config Config) (*Host, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	devices, err := config.plan()
	if err != nil {
		return nil, err
	}
	h := &Host{Fabric: nic.New(config.Config)}
	h.Faults = fault.New(h.Fabric, config.Seed)
	link, err := h.openLink(&config, devices)
	if err != nil {
		return nil, err
	}
	if err = h.Start(link); err != nil {
		return nil, err
	}
	if err = h.populate(&config, devices, link.Info().MTU); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (config *Config) check() error {
	outside := len(config.UDP) > 0 || config.TAP != ""
	switch config.Devices = cmp.Or(config.Devices, 1); {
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

func (h *Host) openLink(config *Config, devices []nic.DeviceConfig) (tap.Link, error) {
	var outside tap.Link
	var err error
	switch {
	case len(config.UDP) > 0:
		outside, err = tap.ListenUDP(config.UDP...)
	case config.TAP != "":
		outside, err = tap.OpenTAP(config.TAP, append(config.Addrs, linkLocalPrefixes(devices)...)...)
	}
	if err != nil {
		return nil, err
	}
	if config.Capture != nil {
		h.capture = tap.NewCapture(config.Capture, h.wallClock)
	}

	// The capture is the card's view: what it sent, and what reached it from outside.
	link := tap.Loopback()
	if outside != nil {
		if outside = h.Faults.In(outside); h.capture != nil {
			outside = h.capture.In(outside)
		}
		link = tap.Switch(h.Owns, outside)
	}
	if link = h.Faults.Out(link); h.capture != nil {
		link = h.capture.Out(link)
	}
	return link, nil
}

// wallClock stamps packets. A virtual clock starts at 1970, so that a replay's
// capture is the same to the byte.
func (h *Host) wallClock() time.Time {
	if h.Virtual() {
		return time.Unix(0, 0).Add(h.Timers.Now())
	}
	return time.Now()
}

func (h *Host) populate(config *Config, devices []nic.DeviceConfig, linkMTU int) error {
	fits := roce.MTUAtMost(linkMTU - roce.MaxOverhead)
	if config.MTU > fits || !fits.Valid() {
		return fmt.Errorf("an RDMA MTU of %v and %d bytes of headers do not fit the link's MTU of %d", cmp.Or(config.MTU, roce.MTU256), roce.MaxOverhead, linkMTU)
	}
	h.Lock()
	defer h.Unlock()
	for i, device := range devices {
		if device.MTU = cmp.Or(config.MTU, fits); i < len(config.PKeys) {
			device.PKeys = config.PKeys[i]
		}
		if _, err := h.AddDevice(device); err != nil {
			return err
		}
	}
	h.CM = cma.New(h.Fabric, config.cmRandom(h.Isolated()))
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
	err := h.Fabric.Close()
	if h.capture != nil {
		err = errors.Join(err, h.capture.Close())
	}
	return err
}
