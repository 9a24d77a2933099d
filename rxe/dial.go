package rxe

import (
	"context"
	"net/netip"

	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/qp"
)

// Dial connects q, which is in RESET or INIT, to whoever listens at addr: a
// Listener, or a program that uses librdmacm. It returns with q ready to send.
// A refusal is a *RejectError. After any failure q is in RESET, and can dial again.
//
// A UD QP finds the QP behind a datagram service instead; see Conn.Destination.
// It may dial any number of them, and a failure leaves it as it is.
func Dial(ctx context.Context, q *QP, addr netip.AddrPort, config ConnConfig) (*Conn, error) {
	d := q.device
	var c *Conn
	err := d.withLock(func() error {
		if !addr.IsValid() {
			return errBadAddress.Because("the address to dial is not valid")
		}
		id, err := d.newID(q.config.Type)
		if err == nil {
			c = newConn(d, id)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.handshake(q, func() error {
		if err := c.resolve(ctx, plain(addr), &config); err != nil {
			return err
		}
		if err := c.prepare(q, &config); err != nil {
			return err
		}
		if _, err := c.step(ctx, c.id.ResolveRoute); err != nil {
			return err
		}
		return c.connect(ctx, q, config.PrivateData)
	})
}

// plain returns an address as the wire has it: IPv4 if it is, and with no zone.
func plain(addr netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(addr.Addr().Unmap().WithZone(""), addr.Port())
}

func (c *Conn) resolve(ctx context.Context, addr netip.AddrPort, config *ConnConfig) error {
	_, err := c.step(ctx, func() error {
		if err := c.id.SetTOS(config.TrafficClass); err != nil {
			return err
		}
		return c.id.ResolveAddr(plain(config.Local), addr, 0)
	})
	return err
}

func (c *Conn) connect(ctx context.Context, q *QP, privateData []byte) error {
	reply, err := c.step(ctx, func() error {
		c.local, c.remote = c.id.Local(), c.id.Peer()
		return c.id.Connect(q.params(privateData))
	})
	if err != nil {
		return err
	}
	c.peer = reply.Params
	if reply.Type == cma.Established {
		c.destination = qp.Destination{Address: reply.Address, QPN: c.peer.QPN, QKey: c.peer.QKey}
		return nil
	}
	// Whether the peer may read is known only now.
	if err := c.move(q, qp.Init, qp.RTR, qp.RTS); err != nil {
		return err
	}
	return c.device.withLock(func() error {
		c.confirmed = true
		return c.id.Establish()
	})
}
