package cma

import (
	"net/netip"
	"slices"
	"time"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcm"
	"github.com/rxed/rxed/internal/sliceutil"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/roce"
)

// MaxBacklog is the most requests that can wait at one listener, as on Linux.
const MaxBacklog = 1024

// listenerWait is how long a request waits for somebody to listen. Programs such as
// perftest race their own server, and win on a card only by its speed.
const listenerWait = 200 * time.Millisecond

// Listen has the ID raise a ConnectRequest for each request to its address.
// A backlog of 0 means MaxBacklog.
func (id *ID) Listen(backlog int) error {
	return id.do("rdma_listen", func() error {
		var err error
		switch id.state {
		case idle:
			err = id.bind(netip.AddrPortFrom(netip.IPv4Unspecified(), 0))
		case bound:
			err = id.checkPort(id.local, false)
		default:
			err = id.outOfOrder("is at most bound")
		}
		if err != nil {
			return err
		}
		if !id.manager.isBareLoopback(id.local.Addr()) {
			id.attachLate()
		}
		if backlog <= 0 || backlog > MaxBacklog {
			backlog = MaxBacklog
		}
		id.state, id.backlog, id.peer, id.options.reuseAddr = listening, backlog, netip.AddrPort{}, false
		id.manager.listening = append(id.manager.listening, id)
		for _, r := range slices.Clone(id.manager.early[id.Service()]) {
			if id.listensFor(r) {
				r.stopWaiting()
				id.offer(r)
			}
		}
		return nil
	})
}

// A request is a REQ or a SIDR_REQ that no ID has yet.
type request struct {
	*ibcm.Conn
	port        *port
	from, to    netip.AddrPort
	privateData []byte
	expiry      *timer.Timer
}

// incoming takes each new request from the port's agent.
func (p *port) incoming(c *ibcm.Conn) {
	r, m := &request{Conn: c, port: p}, p.manager
	if reason, why := r.check(); why != nil {
		r.refuse(reason, why)
		return
	}
	service := c.Request().Service
	if i := slices.IndexFunc(m.holders[service], func(id *ID) bool { return id.listensFor(r) }); i >= 0 {
		m.holders[service][i].offer(r)
		return
	}
	m.early[service] = append(m.early[service], r)
	c.Handle = func(ibcm.Event) { r.stopWaiting() } // it can only have been withdrawn
	r.expiry = m.core.Timers.After(min(listenerWait, p.Scale(ibcm.GiveUpAfter())/4), func() {
		r.stopWaiting()
		space, _, _ := service.Port()
		r.refuse(cm.RejectInvalidServiceID, errNoListener.Because(
			"nobody listens on %s; %s", endpoint(space, r.to), m.describeListeners(r.to.Port())))
	})
}

func (r *request) stopWaiting() {
	r.expiry.Stop()
	remove(r.port.manager.early, r.Request().Service, r)
}

// check reads the addresses, and rejects what no listener could accept.
func (r *request) check() (cm.RejectReason, *diag.Failure) {
	req, path, p := r.Request(), r.Path(), r.port
	_, number, isIP := req.Service.Port()
	if !isIP {
		return cm.RejectInvalidServiceID, errBadRequest.Because(
			"%v asks for service %v, which is not one of rdma_cm's", path.Dst, req.Service)
	}
	var header cm.IPHeader
	var err error
	if r.privateData, err = header.Decode(req.PrivateData); err != nil {
		return cm.RejectConsumer, errBadRequest.Because(
			"the private data from %v does not begin with rdma_cm's IP header", path.Dst)
	}
	r.from, r.to = header.Src, netip.AddrPortFrom(header.Dst, number)

	// Only the host itself may reach a listener by a loopback address.
	byLoopback := header.Dst.IsLoopback() && p.Core().DeviceAt(path.Dst) != nil
	switch {
	case roce.GIDFromAddr(header.Dst) != path.Src && !byLoopback:
		return cm.RejectInvalidGID, errBadRequest.Because(
			"%v sent to GID %v a request for the address %v", path.Dst, path.Src, header.Dst)
	case path.MTU > p.MTU:
		return cm.RejectInvalidMTU, errMTU.Because("%v asks for a path MTU of %v, and the active_mtu of %s at %v is %v",
			r.from, path.MTU, p.Name, path.Src, p.MTU)
	}
	return 0, nil
}

func (r *request) refuse(reason cm.RejectReason, why *diag.Failure) {
	r.port.Report(ibcm.Refusal(r.Request(), reason, why), r.Request())
	_ = r.Reject(reason, nil) // it is still unanswered, so this cannot fail
	r.Close()
}

func (id *ID) listensFor(r *request) bool {
	return id.state == listening && (id.port == nil || id.port == r.port) &&
		covers(id.manager.listenAddr(id.local.Addr()), id.options.v6Only, r.to.Addr())
}

// offer makes an ID of a request, if the listener has room for it.
func (id *ID) offer(r *request) {
	m, req := id.manager, r.Request()
	transport := req.Transport
	if req.Kind == cm.SIDRReq {
		transport = roce.UD
	}
	switch {
	case transport != id.qpType.Service():
		r.refuse(cm.RejectInvalidTransport, errWrongType.Because(
			"%v asks for %v, and the listener at %v is for %v QPs", r.from, transport, id.local, id.qpType))
	case len(id.unclaimed) == id.backlog || len(m.ids) >= MaxIDs:
		why := errBacklog.Because(
			"%s has not read the %d requests that wait at %v", diag.Whose(id.PID), len(id.unclaimed), id.local)
		r.port.Report(
			diag.Event{Kind: diag.PacketDrop, PID: id.PID, What: req.Kind.String(), Outcome: "dropped", Failure: why},
			req)
		r.Drop()
	default:
		child := m.newID(id.PID, id.space, id.qpType)
		child.state, child.passive, child.listener = connected, true, id
		child.port, child.local, child.peer = r.port, r.to, r.from
		child.conn, child.path, child.hasRoute = r.Conn, r.Path(), true
		r.Handle = child.handleConnEvent
		child.tellRequester(nil) // it may have found the backlog full before
		child.noteRequester()
		id.unclaimed = append(id.unclaimed, child)

		params := req.Params
		params.PrivateData = r.privateData
		id.raise(Event{Type: ConnectRequest, Params: params, Request: child})
	}
}

// Claim makes a request its reader's own, and room for another at its listener.
func (id *ID) Claim() {
	if l := id.listener; l != nil {
		l.unclaimed, id.listener = sliceutil.Without(l.unclaimed, id), nil
	}
}
