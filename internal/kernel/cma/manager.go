// Package cma is rdma_cm: IDs, ports and listeners over the CM of each device.
// It serves librdmacm, through package ucma, and the Go API alike.
//
// Every caller holds the fabric's lock, and every handler runs under it.
package cma

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcm"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
)

// Manager is the rdma_cm of one fabric.
type Manager struct {
	// Lossy, if set, reports whether the link is being made to lose packets.
	Lossy func() bool

	core  *ibcore.Core
	rand  *rand.Rand
	ports []*port // by the device's index

	ids       map[uint64]*ID // by serial
	serial    uint64
	listening []*ID // oldest first
	holders   map[cm.ServiceID][]*ID
	early     map[cm.ServiceID][]*request // those that came before their listener
	dialing   map[uint64]*ID              // by the transaction ID of their request
}

// New serves the devices that f has.
func New(f *ibcore.Core, random *rand.Rand) *Manager {
	m := &Manager{
		core: f, rand: random, ids: map[uint64]*ID{}, dialing: map[uint64]*ID{},
		holders: map[cm.ServiceID][]*ID{}, early: map[cm.ServiceID][]*request{},
	}
	for _, d := range f.Devices() {
		p := &port{Device: d, manager: m}
		p.agent = ibcm.NewAgent(p, &f.Timers, random, p.incoming)
		d.OnMAD = p.receive
		m.ports = append(m.ports, p)
	}
	f.Changes.Subscribe(func(card *nic.Card) {
		if p := m.ports[card.Index]; card.Failure() != nil && !p.removed {
			p.removed = true
			f.AfterCommit(func() { m.remove(p) })
		}
	})
	return m
}

// Core returns the kernel that m serves. It needs no lock.
func (m *Manager) Core() *ibcore.Core { return m.core }

// remove tells the IDs of a device that has failed. Its recovery would take it
// away from Linux too.
func (m *Manager) remove(p *port) {
	for _, id := range m.sortedIDs() {
		if id.port == p && id.state != closed {
			id.release(removed)
			id.raise(Event{Type: DeviceRemoval, Failure: errRemoved.Because("%v", p.Failure())})
		}
	}
}

func (m *Manager) sortedIDs() []*ID {
	return slices.SortedFunc(maps.Values(m.ids), func(a, b *ID) int { return cmp.Compare(a.serial, b.serial) })
}

// Execute runs a call that is about no ID; see ibcore.Core.Execute.
func (m *Manager) Execute(verb string, pid int, run func() error) error {
	return m.core.Execute(ibcore.Call{Verb: verb, PID: pid}, run)
}

// report publishes what befell a connection.
func (m *Manager) report(call ibcore.Call, outcome string, why *diag.Failure) {
	m.core.Publish(diag.Event{
		Kind: diag.ConnectError, Device: call.Device, PID: call.PID, QPN: call.QPN,
		What: call.Verb, Outcome: outcome, Failure: why,
	})
}
