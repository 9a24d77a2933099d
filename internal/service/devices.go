package service

import (
	"context"
	"path"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/nic"
)

// Devices implements task.Kernel.
func (s *Service) Devices() (devices []sysfs.Device) {
	s.host.Lock()
	defer s.host.Unlock()
	for _, d := range s.host.Devices() {
		devices = append(devices, describe(d))
	}
	return devices
}

// Watch implements task.Kernel. update runs outside the fabric's lock, and the
// changes that come while it does are merged.
func (s *Service) Watch(ctx context.Context, update func([]sysfs.Device)) {
	changed := make(chan struct{}, 1)
	s.host.Lock()
	cancel := s.host.Changes.Subscribe(func(*nic.Device) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	s.host.Unlock()
	defer func() {
		s.host.Lock()
		defer s.host.Unlock()
		cancel()
	}()
	for {
		update(s.Devices())
		select {
		case <-changed:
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
