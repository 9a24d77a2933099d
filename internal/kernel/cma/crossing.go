package cma

import (
	"slices"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/roce"
)

// Peers that connect on demand, as libfabric's do, often dial each other at the same time. They keep
// one connection, and reject the other. Such a rejection is healthy, and shows in the request that
// comes the other way, which may arrive before it or a little after.

const (
	// crossingWait is how long the explanation of a rejection waits for that request.
	crossingWait = 5 * time.Second
	// maxHeld is how many explanations wait for one process.
	maxHeld = 1024
)

// A pairing is a process and one of its peers: a process of this fabric, or else a whole host.
type pairing struct {
	pid, peerPID int
	peerHost     roce.GID
}

// A heldRejection is an explanation that waits.
type heldRejection struct {
	pairing
	call    ibcore.Call
	outcome string
	why     *diag.Failure
	timer   *timer.Timer
}

// pairingWith returns the ID's process and its peer, which if it is on this fabric is peerPID.
func (id *ID) pairingWith(peerPID int) pairing {
	if id.manager.core.DeviceAt(id.path.Dst) == nil {
		return pairing{pid: id.PID, peerHost: id.path.Dst}
	}
	return pairing{pid: id.PID, peerPID: peerPID}
}

// noteRequester records whose request a new passive ID is.
func (id *ID) noteRequester() {
	m, peerPID := id.manager, 0
	if requester := m.dialing[id.conn.Request().TID]; requester != nil {
		peerPID = requester.PID
	}
	id.requester = id.pairingWith(peerPID)
	m.requests[id.requester]++
	for _, h := range slices.Clone(m.held[id.PID]) {
		if h.pairing == id.requester {
			m.releaseHeld(h, crossed(h.why))
		}
	}
}

func (id *ID) forgetRequester() {
	m := id.manager
	if id.passive {
		m.requests[id.requester]--
		if m.requests[id.requester] == 0 {
			delete(m.requests, id.requester)
		}
	}
}

func crossed(why *diag.Failure) *diag.Failure {
	return errCrossed.Because("%v; it has dialed this process too", why)
}

// reportUnlessCrossed explains a rejection by the peer's program. Only a process that listens can be
// dialed in turn, so any other is told at once.
func (id *ID) reportUnlessCrossed(outcome string, why *diag.Failure) {
	m, call, pair := id.manager, id.call(id.handshake()), id.pairingWith(id.refusedBy)
	itself := pair == pairing{pid: id.PID, peerPID: id.PID}
	listens := func(l *ID) bool { return l.PID == id.PID && l.space == id.space }
	switch {
	case !itself && m.requests[pair] > 0:
		m.report(call, outcome, crossed(why))
	case itself || !slices.ContainsFunc(m.listening, listens) || len(m.held[id.PID]) == maxHeld ||
		id.Caller.Dying != nil && id.Caller.Dying():
		m.report(call, outcome, why)
	default:
		call.Caller = ibcore.Caller{} // it was alive when it was rejected
		h := &heldRejection{pairing: pair, call: call, outcome: outcome, why: why}
		h.timer = m.core.Timers.After(crossingWait, func() { m.releaseHeld(h, why) })
		m.held[id.PID] = append(m.held[id.PID], h)
	}
}

// reportHeld gives a process the explanations that wait for it.
func (m *Manager) reportHeld(pid int) {
	for _, h := range slices.Clone(m.held[pid]) {
		m.releaseHeld(h, h.why)
	}
}

func (m *Manager) releaseHeld(h *heldRejection, why *diag.Failure) {
	h.timer.Stop()
	remove(m.held, h.pid, h)
	m.report(h.call, h.outcome, why)
}
