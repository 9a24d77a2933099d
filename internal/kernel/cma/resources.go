package cma

import (
	"maps"
	"slices"

	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/netlink"
)

var netlinkStates = map[state]netlink.CMState{
	bound: netlink.CMAddrBound, resolving: netlink.CMAddrQuery, addrResolved: netlink.CMAddrResolved,
	routeResolved: netlink.CMRouteResolved, listening: netlink.CMListen, connected: netlink.CMConnect,
}

// Resources describes the IDs on d for RDMA netlink, oldest first. A listener at
// a wildcard address is on every device.
func (m *Manager) Resources(d *ibcore.Device) (ids []netlink.CMID) {
	for _, serial := range slices.Sorted(maps.Keys(m.ids)) {
		id := m.ids[serial]
		state, live := netlinkStates[id.state]
		isOnDevice := id.Device() == d || id.Device() == nil && id.state == listening
		if live && isOnDevice {
			ids = append(ids, netlink.CMID{
				Object: netlink.Object{Number: uint32(serial), PID: id.PID},
				State:  state, Space: id.space, Type: id.qpType, QPN: id.qpn, Local: id.local, Peer: id.peer,
			})
		}
	}
	return ids
}
