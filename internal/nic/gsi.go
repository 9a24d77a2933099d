package nic

import (
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

// QP1, the general services interface (GSI), takes the management datagrams (MADs) with
// which connections are set up. Its client is the communication manager (CM). A guest has
// its own, for which it makes a QP. Otherwise the CM is inside rxed, and QP1 has no rings.

var errNotForGSI = &diag.Reason{Name: "bad_management_datagram", Routine: true}

// SendMAD sends a management datagram to the QP1 at route.Dst. It does not keep mad.
func (c *Card) SendMAD(route roce.Route, pkey roce.PKey, mad []byte) {
	p := roce.Packet{Route: route}
	p.BTH = roce.BTH{
		Opcode: roce.UD.Opcode(roce.SendOnly), Migrated: true, PKey: pkey, DestQP: roce.GSIQPN, PSN: c.gsiPSN,
	}
	p.DETH, p.Payload = roce.DETH{QKey: roce.GSIQKey, SrcQP: roce.GSIQPN}, mad
	c.gsiPSN = c.gsiPSN.Add(1)
	c.engine.Send(&c.Port, &p)
}

// HasPartition reports whether one of the port's keys matches pkey.
func (c *Card) HasPartition(pkey roce.PKey) bool { return slices.ContainsFunc(c.PKeys, pkey.Matches) }

func (c *Card) receiveMAD(p *roce.Packet, raw []byte) {
	if c.GSI != nil {
		c.GSI.Receive(p, raw)
		return
	}
	if e := c.engine; e.Traces.Active() {
		e.Traces.Publish(diag.Trace{
			Time: e.Timers.Now(), Kind: diag.TraceReceived, Device: c.Name, QPN: roce.GSIQPN, Data: raw,
		})
	}
	switch {
	case p.Opcode != roce.UD.Opcode(roce.SendOnly):
		c.drop(p.Opcode.String(), errNotForGSI.Because(
			"%v sent it to QP1, which takes only datagrams", p.Src))
	case !c.HasPartition(p.PKey):
		c.PKeyViolations++
		c.Counters[diag.RcvConstraintErrors]++
		c.drop("MAD", errNotForGSI.Because(
			"%v sent it with P_Key %v, which matches none of %v", p.Src, p.PKey, c.PKeys))
	case p.DETH.QKey != roce.GSIQKey:
		c.QKeyViolations++
		c.drop("MAD", errNotForGSI.Because("%v sent it with Q_Key %#x", p.Src, p.DETH.QKey))
	case c.OnMAD != nil:
		c.OnMAD(p)
	}
}
