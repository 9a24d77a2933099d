package ibcm

import (
	"bytes"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

func (a *Agent) receiveRequest(back cm.Path, m *cm.Message) {
	key := requestKey{back.Dst, m.LocalID}
	if c := a.byRequest[key]; c != nil {
		c.receiveDuplicate(m)
		return
	}
	path := back
	if m.Kind == cm.REQ {
		if reason, why := a.checkREQ(m); why != nil {
			a.send(back, rejection(m, reason))
			a.rejected(m, reason, why)
			return
		}
		path = m.Path.Reverse()
	}
	if a.halfOpen == MaxHalfOpen {
		a.dropped(m.Kind.String(), ErrHalfOpen.Because(
			"%d requests are already half open; %v will have to ask again", MaxHalfOpen, back.Dst))
		return
	}

	c := a.newConn(back.Dst, path)
	c.passive, c.remoteID, c.request = true, m.LocalID, m
	a.byRequest[key] = c
	c.enter(reqReceived)
	if m.Kind == cm.REQ {
		if !c.claimPeerQP(m) {
			c.refuse(cm.RejectStale, nil)
			c.Close()
			return
		}
		c.takePeerTerms(m)
		c.terms.RetryCount = m.RetryCount
	}
	a.incoming(c)
}

// checkREQ rejects a REQ that no QP of this port could serve. Whatever passes
// has a path that later code can use as it is.
func (a *Agent) checkREQ(m *cm.Message) (cm.RejectReason, *diag.Failure) {
	switch p := m.Path; {
	case !a.port.Has(p.Dst):
		return cm.RejectInvalidGID, ErrBadPath.Because(
			"the request is for GID %v, which is not in this port's table", p.Dst)
	case p.Src.Is4() != p.Dst.Is4() || p.Src.IsMulticast() || p.Src.Addr().IsUnspecified():
		return cm.RejectInvalidGID, ErrBadPath.Because("no packet can go from GID %v back to %v", p.Dst, p.Src)
	case !a.port.HasPartition(p.PKey):
		return cm.RejectInvalidGID, ErrBadPath.Because(
			"%v asks for P_Key %v, which matches none of this port's", p.Src, p.PKey)
	case !p.MTU.Valid():
		return cm.RejectInvalidMTU, ErrBadPath.Because(
			"%v asks for path MTU code %d, and only 1 to 5 exist", p.Src, uint8(p.MTU))
	case m.Transport != roce.RC && m.Transport != roce.UC && m.Transport != roce.XRC:
		return cm.RejectInvalidTransport, ErrTransport.Because(
			"%v asks for a transport other than RC, UC or XRC", p.Src)
	}
	return 0, nil
}

func (c *Conn) receiveDuplicate(m *cm.Message) {
	switch {
	case c.state == answered:
		c.repeatAnswer()
	case c.state == repSent:
		c.send(c.last)
	case c.state == reqReceived && !c.datagram():
		c.sendMRA(cm.REQ)
	default:
		c.ignore(m)
	}
}

// Accept answers a request with a REP, or with a successful SIDR_REP.
func (c *Conn) Accept(p cm.Params) error {
	if c.state != reqReceived {
		return c.WrongState()
	}
	if err := c.checkAnswer(cm.REP, p.PrivateData); err != nil {
		return err
	}
	if c.datagram() {
		c.sendFinal(c.sidrReply(cm.SIDROK, p))
		return nil
	}
	c.localQPN = p.QPN
	c.terms.ResponderResources, c.terms.InitiatorDepth = p.ResponderResources, p.InitiatorDepth
	rep := c.message(cm.REP)
	rep.Params, rep.GUID, rep.PSN, rep.AckDelay = onWire(p), c.agent.port.NodeGUID(), c.terms.RecvPSN, ackDelay
	if c.request.Transport == roce.XRC {
		rep.XRCQPN, rep.QPN, rep.SRQ = p.QPN, 0, true
	}
	c.sendAndWait(rep, repSent)
	return nil
}

// checkAnswer checks the private data of a REP or a REJ, for both of which
// SIDR has one message.
func (c *Conn) checkAnswer(kind cm.Kind, privateData []byte) error {
	if c.datagram() {
		kind = cm.SIDRRep
	}
	return checkPrivateData(kind, privateData)
}

func (c *Conn) sidrReply(status cm.SIDRStatus, p cm.Params) *cm.Message {
	rep := c.message(cm.SIDRRep)
	rep.Params, rep.Service, rep.Status = onWire(p), c.request.Service, status
	return rep
}

// Reject refuses a request or a REP, or takes back a REP of ours.
func (c *Conn) Reject(reason cm.RejectReason, privateData []byte) error {
	if c.state == closed {
		return errNothingToReject.Because("%v has already withdrawn its request, or given up", c.peer)
	}
	if !c.state.halfOpen() && c.state != repReceived {
		return c.WrongState()
	}
	if err := c.checkAnswer(cm.REJ, privateData); err != nil {
		return err
	}
	c.refuse(reason, privateData)
	return nil
}

func (c *Conn) refuse(reason cm.RejectReason, privateData []byte) {
	if c.datagram() {
		status := cm.SIDRRejected
		if reason == cm.RejectInvalidServiceID {
			status = cm.SIDRUnsupported
		}
		c.sendFinal(c.sidrReply(status, cm.Params{PrivateData: privateData}))
		return
	}
	rej := c.message(cm.REJ)
	rej.Reason, rej.PrivateData = reason, bytes.Clone(privateData)
	switch c.state {
	case reqReceived:
		rej.Answers = cm.REQ
		c.sendFinal(rej)
	case repSent:
		// A peer that has confirmed our REP waits for nothing, and so would
		// never ask again for a lost REJ.
		c.sendAndWait(rej, answered)
	default:
		rej.Answers = cm.REP
		c.sendFinal(rej)
	}
}

// Drop forgets a request and sends nothing, so that its sender tries again.
func (c *Conn) Drop() {
	if c.state == reqReceived {
		c.enter(closed)
	}
}

// DataArrived tells the passive end that its QP has received a packet, which
// proves as well as the RTU that the REP arrived. It reports whether that established the connection.
func (c *Conn) DataArrived() bool {
	if c.state != repSent {
		return false
	}
	c.establish(nil)
	return true
}

// Established reports whether the connection is up.
func (c *Conn) Established() bool { return c.state == established }

func (c *Conn) establish(rtu *cm.Message) {
	c.enter(established)
	c.notify(Established, rtu)
}
