package cma

import (
	"net/netip"

	"github.com/rxed/rxed/internal/kernel/ibcore"
)

// Backlog is how many requests wait to be accepted, and how many may.
type Backlog struct {
	Used int `json:"used"`
	Size int `json:"size"`
}

// ListenerStatus is a listener. Its JSON is what "rxed status --json" prints,
// so fields may be added but never changed.
type ListenerStatus struct {
	Address netip.Addr `json:"address"`
	Port    uint16     `json:"port"`
	Space   string     `json:"space"` // tcp, udp, ib or ipoib
	PID     int        `json:"pid"`
	Backlog Backlog    `json:"backlog"`
}

// Listeners returns those that handleConnEvent requests on d, oldest first. One at a
// wildcard address is on every device.
func (m *Manager) Listeners(d *ibcore.Device) []ListenerStatus {
	listeners := []ListenerStatus{}
	for _, id := range m.listening {
		if id.port == nil || id.port.Device == d {
			backlog := Backlog{Used: len(id.unclaimed), Size: id.backlog}
			listeners = append(listeners,
				ListenerStatus{id.local.Addr(), id.local.Port(), id.space.String(), id.PID, backlog})
		}
	}
	return listeners
}
