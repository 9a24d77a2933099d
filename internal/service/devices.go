package service

import (
	"context"
	"path"
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/nic"
)

// Devices implements task.Kernel.
func (s *Service) Devices() []sysfs.Device {
	s.host.Lock()
	defer s.host.Unlock()
	return s.describeAll()
}

func (s *Service) describeAll() (devices []sysfs.Device) {
	for _, d := range s.host.Devices() {
		devices = append(devices, describe(d))
	}
	return devices
}

// Watch implements task.Kernel. The card hands over each change itself, so that a
// busy one never stands aside for update, and the newest replaces any that waits.
func (s *Service) Watch(ctx context.Context, update func([]sysfs.Device)) {
	newest := make(chan []sysfs.Device, 1)
	s.host.Lock()
	devices := s.describeAll()
	newest <- devices
	cancel := s.host.Changes.Subscribe(func(d *nic.Device) {
		devices = slices.Clone(devices)
		devices[slices.Index(s.host.Devices(), d)] = describe(d)
		select {
		case <-newest:
		default:
		}
		newest <- devices
	})
	s.host.Unlock()
	defer func() {
		s.host.Lock()
		defer s.host.Unlock()
		cancel()
	}()
	for {
		select {
		case devices := <-newest:
			update(devices)
		case <-ctx.Done():
			return
		}
	}
}

var isHWCounter = func() (is [diag.NumCounters]bool) {
	for c := range diag.NumCounters {
		is[c] = path.Dir(c.Path()) == "hw_counters"
	}
	return is
}()

func describe(d *nic.Device) sysfs.Device {
	described := sysfs.Device{
		Name: d.Name, GUID: d.GUID, Firmware: nic.Firmware, Board: nic.Board, Down: d.Down, PKeys: d.PKeys,
		Counters: map[string]uint64{}, HWCounters: map[string]uint64{},
	}
	for index := range nic.MaxGIDs {
		if e, ok := d.GID(index); ok {
			gap := make([]sysfs.GID, index-len(described.GIDs))
			described.GIDs = append(append(described.GIDs, gap...), sysfs.GID{GID: e.GID, V2: e.V2, Netdev: e.Netdev})
		}
	}
	if addresses := d.Addresses(); len(addresses) > 0 {
		described.Netdev = addresses[0].Netdev
	}
	for c := range diag.NumCounters {
		dir := described.Counters
		if isHWCounter[c] {
			dir = described.HWCounters
		}
		dir[c.Name()] = d.Counters.Value(c)
	}
	return described
}
