package ibcm

import (
	"bytes"
	"cmp"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/roce"
)

// maxRetryCount is the most that the three bits of a retry count hold.
const maxRetryCount = 7

// Request says whom to connect to. For roce.UD it is a SIDR request, and of
// Params only the private data counts.
type Request struct {
	Service   cm.ServiceID
	Transport roce.Service
	Path      cm.Path
	cm.Params
}

// Connect sends a request. handle is told what becomes of it.
func (a *Agent) Connect(r Request, handle func(Event)) (*Conn, error) {
	kind := cm.REQ
	if r.Transport == roce.UD {
		kind = cm.SIDRReq
	}
	if err := checkPrivateData(kind, r.PrivateData); err != nil {
		return nil, err
	}
	c := a.newConn(r.Path.Dst, r.Path)
	c.Handle, c.localQPN = handle, r.QPN
	c.request = &cm.Message{
		Kind: kind, TID: c.newTID(), LocalID: c.localID,
		Params: onWire(r.Params), Service: r.Service, Transport: r.Transport, Path: r.Path,
		GUID: a.port.NodeGUID(), PSN: c.terms.RecvPSN,
		ResponseTimeout: responseTimeout, ConfirmTimeout: responseTimeout, MaxRetries: maxRetries,
	}
	c.terms.ResponderResources, c.terms.InitiatorDepth = r.ResponderResources, r.InitiatorDepth
	c.terms.RetryCount = c.request.RetryCount
	c.sendAndWait(c.request, reqSent)
	return c, nil
}

func onWire(p cm.Params) cm.Params {
	p.RetryCount, p.RNRRetryCount = min(p.RetryCount, maxRetryCount), min(p.RNRRetryCount, maxRetryCount)
	p.PrivateData = bytes.Clone(p.PrivateData)
	return p
}

func (c *Conn) newTID() uint64 { return uint64(c.agent.rand.Uint32())<<32 | uint64(c.localID) }

func (c *Conn) receiveREP(m *cm.Message) {
	switch {
	case c.state == reqSent:
		c.remoteID = m.LocalID
		if !c.claimPeerQP(m) {
			c.refuse(cm.RejectStale, nil)
			c.notify(Rejected, c.last)
			return
		}
		c.takePeerTerms(m)
		c.enter(repReceived)
		c.notify(Replied, m)
	case c.state == repReceived:
		c.sendMRA(cm.REP)
	case c.state == established && !c.passive:
		c.send(c.last) // the RTU was lost
	default:
		c.ignore(m)
	}
}

// takePeerTerms takes the peer's side of the terms from its REQ or REP.
func (c *Conn) takePeerTerms(m *cm.Message) {
	t := &c.terms
	t.PeerQPN, t.SendPSN, t.RNRRetryCount = c.peerQP.qpn, m.PSN, m.RNRRetryCount
	t.ResponderResources, t.InitiatorDepth = m.InitiatorDepth, m.ResponderResources
}

// claimPeerQP reports whether the QP that a REQ or a REP names is free. If we
// hold it to be connected, the peer has forgotten that connection: both go.
func (c *Conn) claimPeerQP(m *cm.Message) bool {
	a := c.agent
	c.peerQP = peerQP{m.GUID, cmp.Or(m.XRCQPN, m.QPN)}
	old := a.byPeerQP[c.peerQP]
	if old == nil {
		a.byPeerQP[c.peerQP] = c
		return true
	}
	a.rejected(m, cm.RejectStale, ErrStale.Because(
		"QP %v of %v already has a connection, which is %v", c.peerQP.qpn, c.peer, old.state))
	old.Disconnect()
	return false
}

// Confirm answers a REP, once the QP is ready to send.
func (c *Conn) Confirm() error {
	if c.state != repReceived {
		return c.WrongState()
	}
	c.enter(established)
	c.sendAndKeep(c.message(cm.RTU))
	return nil
}
