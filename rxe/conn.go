package rxe

import (
	"context"
	"net/netip"
	"syscall"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errUnfitQP    = &diag.Reason{Name: "cm_qp_unfit", Errno: syscall.EINVAL}
	errBadAddress = &diag.Reason{Name: "cm_bad_address", Errno: syscall.EINVAL}
	errAnswered   = &diag.Reason{Name: "cm_request_answered", Errno: syscall.EINVAL}
)

// ConnConfig is one end's part in a connection. The zero ConnConfig will do.
type ConnConfig struct {
	// PrivateData goes to the peer: up to 56 bytes from Dial and 196 from Accept,
	// or 180 and 136 between UD QPs.
	PrivateData []byte
	// Receives are posted to the QP before the peer can send.
	Receives []qp.RecvWR
	// Timeout is the ACK timeout of a reliable QP. If it is 0, Accept takes the
	// dialer's, and Dial takes 18, which is about a second.
	Timeout roce.Timeout

	// Local is the address to dial from; by default it follows from the peer's.
	// TrafficClass is that of the packets in both directions. Accept ignores both.
	Local        netip.AddrPort
	TrafficClass uint8
}

// RejectError is the peer's refusal of a connection. It wraps an *Error that
// says why, as far as that is known, and syscall.ECONNREFUSED.
type RejectError struct {
	// Reason is cm.RejectInvalidServiceID if nobody listens, and cm.RejectConsumer
	// if the listener said no.
	Reason cm.RejectReason
	// PrivateData is the peer's, padded with zeros.
	PrivateData []byte

	why error
}

func (e *RejectError) Error() string { return "rejected: " + e.Reason.String() + ": " + e.why.Error() }

// Unwrap returns the *Error.
func (e *RejectError) Unwrap() error { return e.why }

// Conn is a QP's connection, made by Dial or Request.Accept. Data moves through
// the QP itself. When the connection ends, the QP enters the error state, which
// flushes its requests.
//
// Between UD QPs there is nothing to end: a Conn is just what Dial found out.
type Conn struct {
	device        *Device
	qp            *QP
	id            *cma.ID
	local, remote netip.AddrPort
	peer          cm.Params
	destination   qp.Destination

	events    mailbox[cma.Event]
	confirmed bool // Dial has sent the RTU, so a rejection ends a connection
	over      bool
	err       error // why it is over, if not by either end's wish
	ended     signal
}

func newConn(d *Device, id *cma.ID) *Conn {
	c := &Conn{device: d, id: id}
	id.Handle = c.handle
	return c
}

// portSpace returns where QPs of a type meet by librdmacm's custom.
func portSpace(t qp.Type) cm.PortSpace {
	switch t {
	case qp.RC:
		return cm.SpaceTCP
	case qp.UD:
		return cm.SpaceUDP
	}
	return cm.SpaceIB
}

// newID returns an ID that is kept to d. The caller holds the lock.
func (d *Device) newID(t qp.Type) (*cma.ID, error) {
	id, err := d.fabric.host.CM.CreateID(0, portSpace(t), t)
	if err == nil {
		id.Confine(d.card)
	}
	return id, err
}

// withLock makes calls on the CM, each of which is a verb by itself.
func (d *Device) withLock(calls func() error) error {
	d.lock()
	defer d.unlock()
	return public(calls())
}

func (c *Conn) handle(e cma.Event) {
	c.events.put(e)
	if e.Type == cma.Disconnected || e.Type == cma.DeviceRemoval || e.Type == cma.Rejected && c.confirmed {
		c.end(eventError(e))
	}
}

func eventError(e cma.Event) error {
	switch {
	case e.Failure == nil:
		return nil
	case e.Status <= 0:
		return public(e.Failure)
	}
	reason := cm.RejectReason(e.Status)
	if e.Type == cma.Unreachable { // a datagram service says no in its own way
		reason = cm.RejectConsumer
		if cm.SIDRStatus(e.Status) == cm.SIDRUnsupported {
			reason = cm.RejectInvalidServiceID
		}
	}
	return &RejectError{reason, e.Params.PrivateData, public(e.Failure)}
}

// step makes a call on the CM, and waits for the event that answers it.
func (c *Conn) step(ctx context.Context, call func() error) (cma.Event, error) {
	if err := c.device.withLock(call); err != nil {
		return cma.Event{}, err
	}
	e, _, err := c.events.take(ctx, c.device.fabric)
	if err == nil {
		err = eventError(e)
	}
	return e, err
}

// handshake runs the steps that connect q. If they fail, the peer is told, and q
// is back in RESET.
func (c *Conn) handshake(q *QP, steps func() error) (*Conn, error) {
	datagram := q.config.Type == qp.UD
	if state := q.Query().State; state > qp.Init && !datagram {
		c.Close()
		return nil, public(errUnfitQP.Because("QP %v is in %v, and only one in RESET or INIT can be connected",
			q.Number(), state))
	}
	if err := steps(); err != nil {
		c.Close()
		if !datagram {
			_ = q.Modify(qp.Attr{State: qp.Reset}, qp.AttrState) // it may have been closed
		}
		return nil, err
	}
	c.device.lock()
	defer c.device.unlock()
	c.qp = q
	if c.over {
		c.flush()
	}
	return c, nil
}

// prepare moves q to INIT and posts its receives. A UD QP goes all the way up,
// unless an earlier handshake has taken it there.
func (c *Conn) prepare(q *QP, config *ConnConfig) (err error) {
	if config.Timeout != 0 {
		err = c.device.withLock(func() error { return c.id.SetAckTimeout(config.Timeout) })
	}
	if err == nil && q.Query().State <= qp.Init {
		err = c.move(q, qp.Init)
	}
	if err == nil && len(config.Receives) > 0 {
		err = q.PostRecv(config.Receives...)
	}
	if err == nil && q.config.Type == qp.UD {
		err = q.BringUp(qp.Attr{})
	}
	return err
}

// move takes q through states, with the attributes that the CM gives.
func (c *Conn) move(q *QP, states ...qp.State) error {
	const minRNRTimer = 12 // 0.64 ms, where librdmacm has the peer wait 655
	for _, state := range states {
		var attr qp.Attr
		var mask qp.Mask
		err := c.device.withLock(func() (err error) {
			attr, mask, err = c.id.QPAttr(state)
			return err
		})
		if err != nil {
			return err
		}
		attr.MinRNRTimer = minRNRTimer
		attr.InitiatorDepth = min(attr.InitiatorDepth, transport.MaxDepth)
		attr.ResponderDepth = min(attr.ResponderDepth, transport.MaxDepth)
		if err := q.Modify(attr, mask); err != nil {
			return err
		}
	}
	return nil
}

// params returns what librdmacm says for a program that gives no parameters.
func (q *QP) params(privateData []byte) cm.Params {
	return cm.Params{
		QPN: q.Number(), SRQ: q.config.SRQ != nil, PrivateData: privateData,
		ResponderResources: transport.MaxDepth, InitiatorDepth: transport.MaxDepth,
		RetryCount: 7, RNRRetryCount: qp.InfiniteRNRRetry,
	}
}

// LocalAddr returns this end's address and port.
func (c *Conn) LocalAddr() netip.AddrPort { return c.local }

// RemoteAddr returns the peer's address and port.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// PrivateData returns the peer's, padded with zeros: the wire has no length for it.
func (c *Conn) PrivateData() []byte { return c.peer.PrivateData }

// Destination returns where a UD QP that has dialed sends its datagrams.
func (c *Conn) Destination() qp.Destination { return c.destination }

// Wait returns once the connection has ended: nil if either end disconnected or
// the peer's process died, and otherwise what went wrong.
func (c *Conn) Wait(ctx context.Context) error {
	if err := c.device.fabric.await(ctx, &c.ended, func() bool { return c.over }); err != nil {
		return err
	}
	return c.err
}

// Close disconnects, and does not wait for the peer to answer. The QP remains the
// caller's to close. The error is always nil.
func (c *Conn) Close() error {
	return c.device.withLock(func() error {
		c.end(nil)
		return nil
	})
}

func (c *Conn) end(err error) {
	if c.over {
		return
	}
	c.over, c.err = true, err
	c.flush()
	c.id.Close()
	c.ended.fire()
}

func (c *Conn) flush() {
	if c.qp != nil && !c.id.Datagram() {
		_ = c.qp.card.Modify(&qp.Attr{State: qp.Error}, qp.AttrState) // it may have been reset or closed
	}
}
