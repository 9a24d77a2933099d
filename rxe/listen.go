package rxe

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/qp"
)

// ListenConfig describes a listener. The zero ListenConfig will do.
type ListenConfig struct {
	// Type is that of the QPs that will accept; 0 means qp.RC. To librdmacm, RC is
	// in RDMA_PS_TCP, UD in RDMA_PS_UDP, and the others are in RDMA_PS_IB.
	Type qp.Type
	// Backlog is how many requests wait for Next, from 1 to the default of 1024.
	// The sender of one more tries again.
	Backlog int
}

// Listener receives the requests for one port of a device.
type Listener struct {
	device  *Device
	id      *cma.ID
	addr    netip.AddrPort
	qpType  qp.Type
	waiting mailbox[*Request]
}

// Listen listens at one of d's addresses or, if that of addr is the zero Addr, at
// all of them. Port 0 chooses a free one. The ports are rdma_cm's own, apart from
// TCP's and UDP's.
func Listen(d *Device, addr netip.AddrPort, config ListenConfig) (*Listener, error) {
	addr = plain(netip.AddrPortFrom(cmp.Or(addr.Addr(), netip.IPv6Unspecified()), addr.Port()))
	l := &Listener{device: d, qpType: cmp.Or(config.Type, qp.RC)}
	return made(l, d.withLock(func() (err error) {
		if l.id, err = d.newID(l.qpType); err != nil {
			return err
		}
		l.id.Handle = l.handle
		if err = l.id.Bind(addr); err == nil {
			err = l.id.Listen(config.Backlog)
		}
		l.addr = l.id.Local()
		if err != nil {
			l.id.Close()
		}
		return err
	}))
}

func (l *Listener) handle(e cma.Event) {
	if e.Type != cma.ConnectRequest {
		l.stop(eventError(e))
		return
	}
	c := newConn(l.device, e.Request)
	c.local, c.remote, c.peer = c.id.Local(), c.id.Peer(), e.Params
	l.waiting.put(&Request{conn: c, qpType: l.qpType})
}

func (l *Listener) stop(why error) {
	l.id.Close()
	l.waiting.items = nil
	l.waiting.end(cmp.Or(l.waiting.err, why))
}

// Addr returns the address and the port that l listens at.
func (l *Listener) Addr() netip.AddrPort { return l.addr }

// Next waits for a request, which the caller must accept or reject. After Close
// it returns net.ErrClosed.
func (l *Listener) Next(ctx context.Context) (*Request, error) {
	r, _, err := l.waiting.take(ctx, l.device.fabric)
	if err != nil {
		return nil, err
	}
	l.device.lock()
	defer l.device.unlock()
	r.conn.id.Claim()
	if l.waiting.err != nil {
		r.conn.end(nil)
		return nil, l.waiting.err
	}
	return r, nil
}

// Close frees the port, and rejects the requests that Next has not returned.
// Connections go on. The error is always nil.
func (l *Listener) Close() error {
	return l.device.withLock(func() error {
		l.stop(net.ErrClosed)
		return nil
	})
}

// Request is a peer's wish to connect.
type Request struct {
	conn     *Conn
	qpType   qp.Type
	answered atomic.Bool
}

// LocalAddr returns the address and the port that the peer dialed.
func (r *Request) LocalAddr() netip.AddrPort { return r.conn.local }

// RemoteAddr returns the peer's address and port.
func (r *Request) RemoteAddr() netip.AddrPort { return r.conn.remote }

// PrivateData returns the peer's, padded with zeros: the wire has no length for it.
func (r *Request) PrivateData() []byte { return r.conn.peer.PrivateData }

func (r *Request) answer() error {
	if r.answered.Swap(true) {
		return public(errAnswered.Because("the request from %v has been accepted or rejected already", r.conn.remote))
	}
	return nil
}

// Accept connects q, which is in RESET or INIT, to the peer, and waits until that
// is ready too. After a failure the request is rejected, and q is in RESET.
//
// A UD QP only tells the peer its number, and may accept any number of requests.
func (r *Request) Accept(ctx context.Context, q *QP, config ConnConfig) (*Conn, error) {
	if err := r.answer(); err != nil {
		return nil, err
	}
	c := r.conn
	if q.device != c.device || q.config.Type != r.qpType {
		c.Close()
		return nil, public(errUnfitQP.Because("QP %v is of type %v on %s, and the listener is for %v on %s",
			q.Number(), q.config.Type, q.device.Name(), r.qpType, c.device.Name()))
	}
	params := q.params(config.PrivateData)
	params.InitiatorDepth = min(params.InitiatorDepth, c.peer.ResponderResources)
	params.ResponderResources = min(params.ResponderResources, c.peer.InitiatorDepth)
	accept := func() error { return c.id.Accept(params) }

	return c.handshake(q, func() error {
		if err := c.prepare(q, &config); err != nil {
			return err
		}
		if r.qpType == qp.UD {
			return c.device.withLock(accept)
		}
		if err := c.move(q, qp.RTR, qp.RTS); err != nil {
			return err
		}
		_, err := c.step(ctx, accept)
		return err
	})
}

// Reject refuses the request, with up to 148 bytes of private data, or 136 for a
// UD QP. Should that be an error, the request is refused without them.
func (r *Request) Reject(privateData []byte) error {
	if err := r.answer(); err != nil {
		return err
	}
	c := r.conn
	defer c.Close()
	return c.device.withLock(func() error { return c.id.Reject(cm.RejectConsumer, privateData) })
}
