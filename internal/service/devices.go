package service

import (
	"path"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/nic"
)

// Devices implements task.Kernel.
func (s *Service) Devices() []sysfs.Device {
	s.host.Lock()
	defer s.host.Unlock()
	return describe(s.snapshots(), nil)
}

// A snapshot is a device at one moment, in the form that is quickest for the card to take.
type snapshot struct {
	tables   sysfs.Device
	counters diag.Counters
}

func (s *Service) snapshots() (all []snapshot) {
	for _, d := range s.host.Devices() {
		all = append(all, snapshot{tablesOf(d), d.Counters})
	}
	return all
}

func tablesOf(d *ibcore.Device) sysfs.Device {
	described := sysfs.Device{
		Name: d.Name, GUID: d.GUID, Firmware: nic.Firmware, Board: nic.Board, Down: d.Down, PKeys: d.PKeys,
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
	return described
}

var isHWCounter = func() (is [diag.NumCounters]bool) {
	for c := range diag.NumCounters {
		is[c] = path.Dir(c.Path()) == "hw_counters"
	}
	return is
}()

// describe leaves out the counters that are as they were before, unless that is nil.
func describe(now, before []snapshot) []sysfs.Device {
	devices := make([]sysfs.Device, len(now))
	for i := range now {
		d := &devices[i]
		*d = now[i].tables
		d.Counters, d.HWCounters = map[string]uint64{}, map[string]uint64{}
		for c := range diag.NumCounters {
			switch value := now[i].counters.Value(c); {
			case before != nil && value == before[i].counters.Value(c):
			case isHWCounter[c]:
				d.HWCounters[c.Name()] = value
			default:
				d.Counters[c.Name()] = value
			}
		}
	}
	return devices
}
