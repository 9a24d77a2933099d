package nic

import (
	"encoding/binary"
	"net"
	"slices"
	"strconv"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/roce"
)

var (
	errBadDevice = &diag.Reason{Name: "bad_device_config", Errno: syscall.EINVAL}
	errShutDown  = &diag.Reason{Name: "device_shut_down", Errno: syscall.EIO, Routine: true}
	errFatal     = &diag.Reason{Name: "device_fatal", Errno: syscall.EIO}
)

// DeviceConfig describes a device to add.
type DeviceConfig struct {
	MAC [6]byte
	// Addresses each fill two entries of the GID table, in order. The first is
	// the link-local one, and the second the device's own.
	Addresses []Address
	MTU       roce.MTU
	// PKeys is the partition table; empty means the default partition alone.
	PKeys []roce.PKey
}

// Device is one card, with one port.
type Device struct {
	transport.Port
	Index int
	MAC   net.HardwareAddr
	GUID  uint64

	// OnMAD, if set, takes each datagram for QP1. p lasts only for the call.
	OnMAD func(p *roce.Packet)

	fabric    *Fabric
	addresses []Address // a zero GID marks a gap
	contexts  []*Context
	failure   *diag.Failure
	announced diag.Counters
	gsiPSN    roce.PSN

	qps     map[roce.QPN]*pair
	lastQPN roce.QPN
	graves  graveyard
	domains map[FileID]*domain

	counts     [numKinds]int
	lastNumber [numKinds]uint32
	usedMemory uint64
}

// AddDevice adds the next device: mlx5_0, then mlx5_1, and so on.
func (f *Fabric) AddDevice(config DeviceConfig) (*Device, error) {
	d := &Device{
		Index: len(f.devices), MAC: config.MAC[:], GUID: guidOf(config.MAC), fabric: f,
		qps: map[roce.QPN]*pair{}, domains: map[FileID]*domain{},
	}
	d.Port = transport.Port{Directory: d, Name: "mlx5_" + strconv.Itoa(d.Index), MTU: config.MTU, Keys: mkey.NewTable(&f.Timers)}
	// Numbers differ between devices, so that one used on the wrong device fails.
	d.lastQPN = firstQPN + roce.QPN(d.Index)*0x1000
	if !config.MTU.Valid() {
		return nil, errBadDevice.Because("the MTU must be 256, 512, 1024, 2048 or 4096")
	}
	if err := d.SetPKeys(config.PKeys); err != nil {
		return nil, err
	}
	for i, a := range config.Addresses {
		if err := d.checkNewAddress(a.GID, config.Addresses[:i]); err != nil {
			return nil, err
		}
	}
	f.devices = append(f.devices, d)
	for _, a := range config.Addresses {
		d.addAddress(a)
	}
	return d, nil
}

// guidOf makes a GUID from a MAC address as Mellanox does.
func guidOf(mac [6]byte) uint64 {
	return binary.BigEndian.Uint64([]byte{mac[0], mac[1], mac[2], 0x03, 0x00, mac[3], mac[4], mac[5]})
}

// Fabric returns the fabric that d is on. It needs no lock.
func (d *Device) Fabric() *Fabric { return d.fabric }

// SetPKeys replaces the partition table. QPs keep their indices into it.
func (d *Device) SetPKeys(keys []roce.PKey) error {
	if len(keys) > MaxPKeys {
		return errBadDevice.Because("%d P_Keys, but the table holds %d", len(keys), MaxPKeys)
	}
	for _, k := range keys {
		if k.Partition() == 0 {
			return errBadDevice.Because("P_Key %v is not valid: its low 15 bits, which name the partition, are 0", k)
		}
	}
	if d.PKeys = slices.Clone(keys); len(keys) == 0 {
		d.PKeys = []roce.PKey{roce.DefaultPKey}
	}
	d.announce(diag.PKeyChange)
	return nil
}

// SetDown pulls the port's cable, or puts it back. QPs keep their states, and
// fail only if their retries run out meanwhile.
func (d *Device) SetDown(down bool) {
	if down == d.Down || d.failure != nil {
		return
	}
	event, notice := diag.PortActive, GIDInService
	if d.Down = down; down {
		d.Counters[diag.LinkDowned]++
		event, notice = diag.PortError, GIDOutOfService
	}
	d.announce(event)
	for _, a := range d.Addresses() {
		d.noteGID(notice, a.GID)
	}
}

// Failure returns why the device has stopped for good, or nil.
func (d *Device) Failure() error {
	if d.failure == nil {
		return nil
	}
	return d.failure
}

// Fail is a fatal error of the card: all work is flushed, and of the verbs only
// those that query or destroy still work.
func (d *Device) Fail(cause string) {
	if d.failure == nil {
		why := errFatal.Because("%s has had a fatal error: %s", d.Name, cause)
		d.fabric.Publish(diag.Event{Kind: diag.AsyncError, Device: d.Name, What: d.Name, Outcome: diag.DeviceFatal.String(), Failure: why})
		d.halt(why)
	}
}

func (d *Device) halt(why *diag.Failure) {
	if d.failure != nil {
		return
	}
	if !d.Down {
		for _, a := range d.Addresses() {
			d.noteGID(GIDOutOfService, a.GID)
		}
	}
	d.failure, d.Down = why, true
	for _, q := range d.QPs() {
		q.FailWith(why, false)
	}
	d.announce(diag.DeviceFatal)
}

// announce raises an event of the port or the device in every context.
func (d *Device) announce(event diag.Async) {
	d.fabric.Changes.Publish(d)
	for _, c := range d.contexts {
		d.fabric.Later(func() {
			if !c.closed {
				c.onEvent(event)
			}
		})
	}
}
