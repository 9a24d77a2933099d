package ibcore

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/roce"
)

// DeviceConfig describes a device to add.
type DeviceConfig struct {
	MAC [6]byte
	// Addresses each fill two entries of the GID table, in order. The first is
	// the link-local one, and the second the device's own.
	Addresses []Address
	// Holes are the pairs of entries that stay empty, each once: 0 stands for entries 0 and 1.
	Holes []int
	MTU   roce.MTU
	// PKeys is the partition table; empty means the default partition alone.
	PKeys []roce.PKey
}

// A Device is a card and what the kernel keeps on it: Linux's struct ib_device.
type Device struct {
	*nic.Card

	core      *Core
	owner     nic.Owner // of what the kernel makes for several contexts to share
	addresses []Address // a zero GID marks a gap
	holes     []int
	contexts  []*Context
	openings  uint32
	domains   map[FileID]*domain

	addressHandles int
	usedMemory     uint64 // of the card's own
}

// AddDevice adds a card to the fabric, and drives it.
func (k *Core) AddDevice(config DeviceConfig) (*Device, error) {
	for i, a := range config.Addresses {
		if err := k.checkNewAddress(a.GID, config.Addresses[:i], len(config.Holes)); err != nil {
			return nil, err
		}
	}
	card, err := k.AddCard(nic.Config{MAC: config.MAC, MTU: config.MTU, PKeys: config.PKeys})
	if err != nil {
		return nil, err
	}
	d := &Device{Card: card, core: k, holes: config.Holes, domains: map[FileID]*domain{}}
	card.Events = sinkFor(d.dispatch)
	if k.Strict {
		card.Filtered = d.isOtherVersion
	}
	k.devices = append(k.devices, d)
	for _, a := range config.Addresses {
		d.addAddress(a)
	}
	return d, nil
}

// Core returns the kernel that drives d. It needs no lock.
func (d *Device) Core() *Core { return d.core }

// Contexts returns the open contexts, oldest first.
func (d *Device) Contexts() []*Context { return d.contexts }

// dispatch tells every context of an event of the port or the device.
func (d *Device) dispatch(event diag.Async) {
	for _, c := range d.contexts {
		if !c.owner.Closing {
			c.onEvent(event)
		}
	}
}

// sinkFor returns the sink for the events of one object, whose number its handler knows.
func sinkFor(handle func(diag.Async)) nic.EventSink {
	return nic.EventFunc(func(e nic.Event) {
		if e.Type != diag.DCTDrained && e.Type != diag.DCKeyViolation { // verbs have no such events
			handle(e.Type)
		}
	})
}
