// Package ibcm is the communication manager (CM) of the InfiniBand specification's chapter 12,
// and Linux's ib_cm module.
//
// Two queue pairs (QPs) can talk only once each knows the other's number and first packet
// sequence number. The CMs of their ports swap those in management datagrams (MADs), which
// go to the well-known QP 1:
//
//	active end                     passive end
//	REQ  (request)         ->
//	                       <-      REP (reply), REJ (reject), or MRA (keep waiting)
//	RTU  (ready to use)    ->
//	DREQ (disconnect)      ->      from either end
//	                       <-      DREP
//
// Datagram QPs have no connection, and only ask which QP offers a service: service ID
// resolution (SIDR), with a SIDR_REQ and a SIDR_REP. MADs can be lost, so each end resends
// until it is answered, and recognises duplicates.
//
// The package owns no goroutine, socket or clock. Everything here belongs to whoever holds
// the timer queue. Start with Agent.Connect, and then Agent.Receive.
package ibcm

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/roce"
)

// Limits of one Agent.
const (
	// MaxHalfOpen bounds the requests that have arrived and are not yet
	// connections. One more is dropped, and its sender tries again.
	MaxHalfOpen = 16384
	// MaxOrphans bounds the closed connections that stay to answer duplicates.
	// One more is forgotten at once.
	MaxOrphans = 16384
)

// Port is the card under an Agent.
type Port interface {
	NodeGUID() uint64
	// Has reports whether the GID is in the port's own table.
	Has(roce.GID) bool
	// HasPartition reports whether one of the port's keys matches this one.
	HasPartition(roce.PKey) bool
	// Send queues a datagram for the QP1 at path.Dst. It does not keep mad.
	Send(path cm.Path, mad []byte)
	// Lossy reports whether the link is known to lose packets.
	Lossy() bool
	// Scale returns how long a protocol timeout lasts on this fabric.
	Scale(time.Duration) time.Duration
	// Report takes a drop or, with the message that it is about, a refusal.
	Report(e diag.Event, about *cm.Message)
}

// Agent is the communication manager of one port.
type Agent struct {
	port     Port
	timers   *timer.Queue
	rand     *rand.Rand
	incoming func(*Conn)

	lastID    uint32
	byLocalID map[uint32]*Conn
	byRequest map[requestKey]*Conn // passive ends, to tell a duplicate from a new request
	byPeerQP  map[peerQP]*Conn     // to tell that a connection has gone stale

	halfOpen, orphans int
	buf               []byte
}

type requestKey struct {
	from roce.GID
	id   uint32
}

type peerQP struct {
	guid uint64
	qpn  roce.QPN
}

// NewAgent returns an agent that hands each new request to incoming, which must
// sooner or later close or drop it.
func NewAgent(port Port, timers *timer.Queue, random *rand.Rand, incoming func(*Conn)) *Agent {
	return &Agent{
		port: port, timers: timers, rand: random, incoming: incoming,
		lastID:    random.Uint32(), // so that a peer does not take a restart's requests for duplicates
		byLocalID: map[uint32]*Conn{},
		byRequest: map[requestKey]*Conn{},
		byPeerQP:  map[peerQP]*Conn{},
	}
}

// Len returns how many connections the agent remembers, closed ones included.
func (a *Agent) Len() int { return len(a.byLocalID) }

// Receive takes a datagram from QP1. back is the path to its sender.
func (a *Agent) Receive(back cm.Path, mad []byte) {
	m := new(cm.Message)
	switch err := m.Decode(bytes.Clone(mad)); {
	case errors.Is(err, cm.ErrNotCM):
		a.dropped("MAD", ErrUnsupported.Because("%v sent a management datagram that is not for the CM", back.Dst))
	case errors.Is(err, cm.ErrKind):
		a.dropped("MAD", ErrUnsupported.Because(
			"%v sent CM attribute %#x, which is not served", back.Dst, uint16(m.Kind)))
	case err != nil:
		a.dropped("MAD", ErrMalformed.Because(
			"%v sent a CM datagram of %d bytes with a wrong length, version or method", back.Dst, len(mad)))
	case m.Kind == cm.REQ || m.Kind == cm.SIDRReq:
		a.receiveRequest(back, m)
	default:
		if c := a.find(back.Dst, m); c != nil {
			c.receive(m)
		} else {
			a.receiveStray(back, m)
		}
	}
}

// find returns the connection that a message other than a request belongs to.
func (a *Agent) find(from roce.GID, m *cm.Message) *Conn {
	if m.Kind == cm.REJ && m.RemoteID == 0 {
		// The peer gave up before it had learnt our ID.
		return a.byRequest[requestKey{from, m.LocalID}]
	}
	c := a.byLocalID[m.RemoteID]
	if c == nil || c.peer != from || c.remoteID != 0 && c.remoteID != m.LocalID {
		return nil
	}
	return c
}

// receiveStray spares the sender its timeout, if it waits for an answer.
func (a *Agent) receiveStray(back cm.Path, m *cm.Message) {
	switch m.Kind {
	case cm.DREQ:
		a.send(back, answer(m, cm.DREP))
	case cm.REP:
		a.send(back, rejection(m, cm.RejectInvalidCommID))
	}
	a.dropped(m.Kind.String(), ErrLate.Because(
		"%v sent a %v for connection %#x, which is not known", back.Dst, m.Kind, m.RemoteID))
}

// answer returns a reply to m on behalf of no connection.
func answer(m *cm.Message, kind cm.Kind) *cm.Message {
	return &cm.Message{Kind: kind, TID: m.TID, LocalID: m.RemoteID, RemoteID: m.LocalID}
}

func rejection(m *cm.Message, reason cm.RejectReason) *cm.Message {
	rej := answer(m, cm.REJ)
	rej.Answers, rej.Reason = m.Kind, reason
	return rej
}

func (a *Agent) send(path cm.Path, m *cm.Message) {
	a.buf = m.Append(a.buf[:0])
	a.port.Send(path, a.buf)
}

func (a *Agent) dropped(what string, why *diag.Failure) {
	a.port.Report(diag.Event{Kind: diag.PacketDrop, What: what, Outcome: "dropped", Failure: why}, nil)
}

func (a *Agent) rejected(m *cm.Message, reason cm.RejectReason, why *diag.Failure) {
	a.port.Report(Refusal(m, reason, why), m)
}

// Refusal returns the event for a message that this port rejects.
func Refusal(m *cm.Message, reason cm.RejectReason, why *diag.Failure) diag.Event {
	return diag.Event{
		Kind: diag.ConnectError, What: m.Kind.String(), Outcome: "rejected: " + reason.String(), Failure: why,
	}
}

func (a *Agent) newConn(peer roce.GID, path cm.Path) *Conn {
	a.lastID++
	for a.lastID == 0 || a.byLocalID[a.lastID] != nil {
		a.lastID++
	}
	c := &Conn{agent: a, localID: a.lastID, peer: peer}
	c.terms.Path, c.terms.RecvPSN = path, roce.PSN(0).Add(a.rand.Int())
	c.resend, c.deadline = a.timers.New(c.resendNow), a.timers.New(c.expire)
	a.byLocalID[c.localID] = c
	return c
}
