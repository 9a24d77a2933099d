package cma

import (
	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcm"
)

// QKey is the Q_Key of rdma_cm's datagram QPs, RDMA_UDP_QKEY.
const QKey = 0x01234567

// Connect sends a request. What follows is ConnectResponse, Rejected or
// Unreachable; for a datagram service, Established or Unreachable.
func (id *ID) Connect(p cm.Params) error {
	if id.conn == nil {
		id.qpn = p.QPN
	}
	return id.do("rdma_connect", func() error {
		kind := cm.REQ
		if id.Datagram() {
			kind = cm.SIDRReq
		}
		switch room := kind.PrivateDataLen() - cm.IPHeaderLen; {
		case id.state != routeResolved:
			return id.outOfOrder("has just resolved its route")
		case id.path.Dst.IsMulticast():
			return errBadArgument.Because("%v is a multicast group, which is joined and not connected to", id.path.Dst)
		case len(p.PrivateData) > room:
			return ibcm.ErrPrivateData.Because(
				"%d bytes of private data, and a request holds %d beside rdma_cm's own header",
				len(p.PrivateData), room)
		}
		header := cm.IPHeader{Src: id.local, Dst: id.peer.Addr()}
		p.PrivateData = append(header.Append(nil), p.PrivateData...)
		request := ibcm.Request{Service: id.Service(), Transport: id.qpType.Service(), Path: id.path, Params: p}
		conn, err := id.port.agent.Connect(request, id.handleConnEvent)
		if err == nil {
			id.state, id.conn = connected, conn
			id.manager.dialing[conn.Request().TID] = id
			id.noteQP()
		}
		return err
	})
}

func (id *ID) stopDialing() {
	if !id.passive {
		delete(id.manager.dialing, id.conn.Request().TID)
	}
}

// withConn executes a call that is for an ID with a connection.
func (id *ID) withConn(verb string, run func() error) error {
	return id.do(verb, func() error {
		if id.state != connected {
			return id.outOfOrder("has a request or a reply to answer")
		}
		return run()
	})
}

// Accept answers a ConnectRequest, once the QP is ready. For a connection,
// Established follows.
func (id *ID) Accept(p cm.Params) error {
	if id.passive && !id.answered {
		id.qpn = p.QPN
	}
	return id.withConn("rdma_accept", func() error {
		p.QKey = QKey
		if err := id.conn.Accept(p); err != nil {
			// Linux gives no second try.
			if id.manager.core.Strict && id.conn.Reject(cm.RejectConsumer, nil) == nil {
				id.answered = true
				id.tellRequester(errRejected.Because("the rdma_accept of %s failed: %v", diag.Whose(id.PID), err))
			}
			return err
		}
		id.answered = true
		id.noteQP()
		if q := id.port.QP(p.QPN); q != nil && q.PID() == id.PID && !id.Datagram() {
			q.OnFirstPacket = func() { id.conn.DataArrived() }
		}
		return nil
	})
}

// Establish answers a ConnectResponse, once the QP is ready.
func (id *ID) Establish() error {
	return id.withConn("rdma_establish", func() error { return id.conn.Confirm() })
}

// Reject refuses a ConnectRequest or a ConnectResponse.
func (id *ID) Reject(reason cm.RejectReason, privateData []byte) error {
	return id.withConn("rdma_reject", func() error {
		if err := id.conn.Reject(reason, privateData); err != nil {
			return err
		}
		id.answered = true
		id.tellRequester(errRejected.Because(
			"%s, which listens on %v, called rdma_reject%s", diag.Whose(id.PID), id.local, quote(privateData)))
		return nil
	})
}

// Notify says that the QP has received data, which establishes the connection.
func (id *ID) Notify() error {
	return id.withConn("rdma_notify", func() error {
		switch {
		case id.conn.DataArrived():
			return nil
		case id.conn.Established():
			return errConnected.Because("the connection to %v is established already", id.peer)
		}
		return id.conn.WrongState()
	})
}

// Disconnect ends a connection, or answers the peer's Disconnected.
func (id *ID) Disconnect() error {
	return id.do("rdma_disconnect", func() error {
		if id.state != connected {
			return errNotConnected.Because("the ID %v", id.state)
		}
		id.conn.Disconnect()
		return nil
	})
}

// handleConnEvent turns the connection's events into the ID's.
func (id *ID) handleConnEvent(e ibcm.Event) {
	id.stopDialing()
	switch m := e.Message; {
	case e.Kind == ibcm.Replied && id.Datagram():
		id.raise(id.datagramReply(m))
	case e.Kind == ibcm.Replied:
		params := m.Params
		if m.XRCQPN != 0 {
			params.QPN = m.XRCQPN
		}
		id.raise(Event{Type: ConnectResponse, Params: params})
	case e.Kind == ibcm.Established:
		id.raise(Event{Type: Established})
	case e.Kind == ibcm.Rejected:
		why := id.explainRejection("RDMA_CM_EVENT_REJECTED", m.Reason, m)
		id.raise(Event{
			Type: Rejected, Status: int32(m.Reason), Params: cm.Params{PrivateData: m.PrivateData}, Failure: why,
		})
	case e.Kind == ibcm.Unreachable:
		id.raise(failure(Unreachable, id.explainSilence()))
	case e.Kind == ibcm.Disconnected && m == nil:
		id.raise(failure(Disconnected, id.explainNoDREP()))
	case e.Kind == ibcm.Disconnected:
		id.raise(Event{Type: Disconnected})
	case e.Kind == ibcm.TimeWaitExit:
		id.raise(Event{Type: TimeWaitExit})
	}
}

func (id *ID) datagramReply(m *cm.Message) Event {
	if m.Status != cm.SIDROK {
		why := id.explainRejection(unreachable, m.Status, m)
		return Event{
			Type: Unreachable, Status: int32(m.Status), Params: cm.Params{PrivateData: m.PrivateData}, Failure: why,
		}
	}
	address, why := id.port.address(id.path)
	if why != nil {
		return failure(AddrError, why)
	}
	return Event{Type: Established, Params: m.Params, Address: address}
}
