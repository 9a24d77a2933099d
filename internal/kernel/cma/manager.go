// Package cma is Linux's rdma_cm module, the connection manager abstraction: sockets for RDMA.
//
// InfiniBand's own connection manager (CM, package ibcm) knows only GIDs and service IDs.
// rdma_cm puts IP addresses and port numbers on top. An ID is its socket: a server binds one
// and listens, and a client resolves an address and a route and then connects. Each step
// ends in an Event. rdma_cm moves no data, and no QP: it only tells the library which
// attributes to give the QP, once the two ends have agreed on them.
//
// It serves librdmacm, through package ucma, and the Go API alike. Every caller holds the
// fabric's lock, and every handler runs under it.
//
// Start with ID.ResolveAddr and ID.Connect, and for the other end ID.Listen and ID.Accept.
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
	byQP      map[qpKey]*ID               // those that have connected or accepted

	requests map[pairing]int          // how many passive IDs a process has from a peer
	held     map[int][]*heldRejection // by PID
}

// New serves the devices that core has, once that has its Diagnoser.
func New(core *ibcore.Core, random *rand.Rand) *Manager {
	m := &Manager{
		core: core, rand: random, ids: map[uint64]*ID{}, dialing: map[uint64]*ID{},
		holders: map[cm.ServiceID][]*ID{}, early: map[cm.ServiceID][]*request{},
		byQP: map[qpKey]*ID{}, requests: map[pairing]int{}, held: map[int][]*heldRejection{},
	}
	core.Diagnoser = termsDiagnoser{core.Diagnoser, m}
	for _, d := range core.Devices() {
		p := &port{Device: d, manager: m}
		p.agent = ibcm.NewAgent(p, &core.Timers, random, p.incoming)
		d.OnMAD = p.receive
		m.ports = append(m.ports, p)
	}
	core.Changes.Subscribe(func(card *nic.Card) {
		if core.DeviceOf(card) == nil {
			return // a guest drives it
		}
		p := m.ports[card.Index]
		if card.Failure() != nil && !p.removed {
			p.failure = card.Failure()
			core.AfterCommit(func() { m.remove(p) })
		}
		p.removed = card.Failure() != nil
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
			id.raise(Event{Type: DeviceRemoval, Failure: errRemoved.Because("%v", p.failure)})
		}
	}
}

func (m *Manager) sortedIDs() []*ID {
	return slices.SortedFunc(maps.Values(m.ids), func(a, b *ID) int { return cmp.Compare(a.serial, b.serial) })
}

// report publishes the failure of a connection.
func (m *Manager) report(call ibcore.Call, outcome string, why *diag.Failure) {
	m.core.Report(call, diag.ConnectError, outcome, why)
}
