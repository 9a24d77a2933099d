package ibcm

import (
	"encoding/binary"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/roce"
)

type state uint8

const (
	closed state = iota
	reqSent
	reqReceived
	repSent
	repReceived
	established
	dreqSent
	dreqReceived
	timeWait // after a disconnection
	answered // after a REJ or a SIDR_REP of ours, which a duplicate draws again
)

func (s state) String() string {
	return [...]string{
		closed: "closed", reqSent: "waiting for a reply", reqReceived: "waiting to be accepted",
		repSent: "accepted and waiting for the RTU", repReceived: "waiting to be established",
		established: "established", dreqSent: "disconnecting", dreqReceived: "disconnected",
		timeWait: "disconnected", answered: "already answered",
	}[s]
}

func (s state) halfOpen() bool { return s == reqReceived || s == repSent }

// EventKind is what has happened to a connection.
type EventKind uint8

// The events. Of Rejected, Unreachable and Disconnected a connection gets at
// most one.
const (
	Replied      EventKind = iota // a REP, which Confirm answers, or a SIDR_REP
	Established                   // on the passive side only
	Rejected                      // the peer sent a REJ
	Unreachable                   // the peer never answered
	Disconnected                  // without a Message if the peer never answered the DREQ
	TimeWaitExit                  // no packet of the connection can still be under way
)

// Event is a change that the connection's owner did not ask for.
type Event struct {
	Kind    EventKind
	Message *cm.Message // the cause, if it was a message
}

// Terms is what the two ends have agreed so far, as this end's QP needs it.
type Terms struct {
	Path                               cm.Path
	PeerQPN                            roce.QPN
	SendPSN, RecvPSN                   roce.PSN
	ResponderResources, InitiatorDepth uint8
	RetryCount, RNRRetryCount          uint8
}

// Conn is one end of a connection, or of a SIDR exchange.
type Conn struct {
	// Handle receives the events. It may call the connection's methods.
	Handle func(Event)

	agent             *Agent
	state             state
	orphan            bool
	localID, remoteID uint32
	peer              roce.GID // where messages go and come from
	peerQP            peerQP
	localQPN          roce.QPN
	request           *cm.Message
	passive           bool
	terms             Terms

	last             *cm.Message // what a timeout or a duplicate makes us send again
	resend, deadline *timer.Timer
	interval         time.Duration // until the next resend
}

// Request returns the REQ or SIDR_REQ that began the connection.
func (c *Conn) Request() *cm.Message { return c.request }

// Path returns the path from this end to the other.
func (c *Conn) Path() cm.Path { return c.terms.Path }

// Terms returns the terms, and reports whether the peer has stated its own and
// the connection is still alive.
func (c *Conn) Terms() (t Terms, complete bool) {
	return c.terms, c.state >= reqReceived && c.state <= established
}

func (c *Conn) datagram() bool { return c.request.Kind == cm.SIDRReq }

// enter changes the state, and ends the wait that belonged to the old one.
func (c *Conn) enter(next state) {
	a := c.agent
	if c.state.halfOpen() {
		a.halfOpen--
	}
	if next.halfOpen() {
		a.halfOpen++
	}
	c.state = next
	c.resend.Stop()
	c.deadline.Stop()

	// A QP may connect again as soon as either side has begun to disconnect it.
	if (next == closed || next > established) && a.byPeerQP[c.peerQP] == c {
		delete(a.byPeerQP, c.peerQP)
	}
	if next == closed {
		delete(a.byLocalID, c.localID)
		if c.passive {
			delete(a.byRequest, requestKey{c.peer, c.remoteID})
		}
		if c.orphan {
			a.orphans--
		}
	}
}

func (c *Conn) notify(kind EventKind, m *cm.Message) {
	if c.Handle != nil {
		c.Handle(Event{kind, m})
	}
}

// message returns a message of this connection's handshake.
func (c *Conn) message(kind cm.Kind) *cm.Message {
	return &cm.Message{Kind: kind, TID: c.request.TID, LocalID: c.localID, RemoteID: c.remoteID}
}

func (c *Conn) send(m *cm.Message) {
	path := c.terms.Path
	path.Dst = c.peer
	c.agent.send(path, m)
}

// sendAndKeep sends m, and keeps it for sending again.
func (c *Conn) sendAndKeep(m *cm.Message) {
	c.last = m
	c.send(m)
}

func (c *Conn) receive(m *cm.Message) {
	switch {
	case m.Kind == cm.SIDRRep && c.datagram() && c.state == reqSent:
		c.enter(closed)
		c.notify(Replied, m)
	case c.datagram():
		c.ignore(m)
	case c.state == answered && m.Kind != cm.REJ && m.Kind != cm.MRA && m.Kind != cm.DREQ:
		c.repeatAnswer()
	case m.Kind == cm.MRA:
		c.receiveMRA(m)
	case m.Kind == cm.REJ:
		c.receiveREJ(m)
	case m.Kind == cm.REP:
		c.receiveREP(m)
	case m.Kind == cm.RTU && c.state == repSent:
		c.establish(m)
	case m.Kind == cm.DREQ:
		c.receiveDREQ(m)
	case m.Kind == cm.DREP && c.state == dreqSent:
		c.enterTimeWait()
		c.notify(Disconnected, m)
	default:
		c.ignore(m)
	}
}

func (c *Conn) ignore(m *cm.Message) {
	c.agent.dropped(m.Kind.String(), ErrLate.Because(
		"%v sent a %v for connection %#x, which is %v", c.peer, m.Kind, c.localID, c.state))
}

// Close ends the connection from whatever state it is in, and gives no more
// events. The agent finishes the exchange with the peer on its own.
func (c *Conn) Close() {
	c.Handle = nil
	switch {
	case c.state == reqSent:
		c.giveUp()
	case c.state == established || c.state == dreqReceived:
		c.Disconnect()
	case c.state.halfOpen() || c.state == repReceived:
		c.refuse(cm.RejectConsumer, nil)
	}
	switch a := c.agent; {
	case c.state == closed || c.orphan:
	case a.orphans == MaxOrphans:
		c.enter(closed)
	default:
		c.orphan = true
		a.orphans++
	}
}

// giveUp abandons a handshake that the peer has not answered.
func (c *Conn) giveUp() {
	if !c.datagram() {
		rej := c.message(cm.REJ)
		// The GUID lets a peer find the request when we do not know its ID.
		rej.Reason, rej.Info = cm.RejectTimeout, binary.BigEndian.AppendUint64(nil, c.agent.port.NodeGUID())
		c.send(rej)
	}
	c.enter(closed)
}

func checkPrivateData(kind cm.Kind, data []byte) error {
	if len(data) > kind.PrivateDataLen() {
		return ErrPrivateData.Because(
			"%d bytes of private data, and a %v holds %d", len(data), kind, kind.PrivateDataLen())
	}
	return nil
}

// WrongState returns the error for a call that the connection is in no state for.
func (c *Conn) WrongState() error {
	if c.state == closed {
		return ErrPeerGone.Because("the connection to %v has already been rejected, timed out or finished", c.peer)
	}
	return ErrState.Because("the connection to %v is %v", c.peer, c.state)
}
