package ibcm

import "github.com/rxed/rxed/cm"

// Disconnect sends a DREQ, or answers the peer's. As on Linux, the peer gets
// no answer to its DREQ until this end calls Disconnect or Close. In any other
// state it does nothing.
func (c *Conn) Disconnect() {
	switch c.state {
	case established:
		dreq := c.message(cm.DREQ)
		dreq.TID, dreq.QPN = c.newTID(), c.terms.PeerQPN
		c.sendAndWait(dreq, dreqSent)
	case dreqReceived:
		c.send(c.last)
		c.enterTimeWait()
	}
}

func (c *Conn) receiveDREQ(m *cm.Message) {
	drep := answer(m, cm.DREP)
	if c.state == timeWait || c.state == answered {
		c.send(drep)
		return
	}
	if m.QPN != c.localQPN {
		c.ignore(m)
		return
	}
	// Only an established peer sends a DREQ, so it stands in for a lost RTU.
	// The owner may disconnect or close when it is told of that.
	c.DataArrived()

	switch c.state {
	case established:
		c.enter(dreqReceived)
		c.last = drep
	case dreqSent: // the two crossed
		c.send(drep)
		c.enterTimeWait()
	default:
		c.ignore(m)
		return
	}
	c.notify(Disconnected, m)
}

func (c *Conn) receiveREJ(m *cm.Message) {
	switch c.state {
	// In the last two, the peer gave up between its REP and our RTU.
	case reqSent, reqReceived, repSent, repReceived, established, dreqSent:
		c.enter(closed)
		c.notify(Rejected, m)
	default:
		c.ignore(m)
	}
}
