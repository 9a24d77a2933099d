package nic

import (
	"slices"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

// QP1 has no rings: its one client, the CM, is inside rxed.

var errNotForGSI = &diag.Reason{Name: "bad_management_datagram", Routine: true}

// SendMAD sends a management datagram to the QP1 at route.Dst. It does not keep mad.
func (d *Device) SendMAD(route roce.Route, pkey roce.PKey, mad []byte) {
	p := roce.Packet{Route: route}
	p.BTH = roce.BTH{Opcode: roce.UD.Opcode(roce.SendOnly), Migrated: true, PKey: pkey, DestQP: roce.GSIQPN, PSN: d.gsiPSN}
	p.DETH, p.Payload = roce.DETH{QKey: roce.GSIQKey, SrcQP: roce.GSIQPN}, mad
	d.gsiPSN = d.gsiPSN.Add(1)
	d.fabric.Send(&d.Port, &p)
}

// HasPartition reports whether one of the port's keys matches pkey.
func (d *Device) HasPartition(pkey roce.PKey) bool { return slices.ContainsFunc(d.PKeys, pkey.Matches) }

func (d *Device) receiveMAD(p *roce.Packet, raw []byte) {
	if f := d.fabric; f.Traces.Active() {
		f.Traces.Publish(diag.Trace{Time: f.Timers.Now(), Kind: diag.TraceReceived, Device: d.Name, QPN: roce.GSIQPN, Data: raw})
	}
	switch {
	case p.Opcode != roce.UD.Opcode(roce.SendOnly):
		d.drop(p.Opcode.String(), errNotForGSI.Because("%v sent it to QP1, which takes only datagrams", p.Src))
	case !d.HasPartition(p.PKey):
		d.PKeyViolations++
		d.Counters[diag.RcvConstraintErrors]++
		d.drop("MAD", errNotForGSI.Because("%v sent it with P_Key %v, which matches none of %v", p.Src, p.PKey, d.PKeys))
	case p.DETH.QKey != roce.GSIQKey:
		d.QKeyViolations++
		d.drop("MAD", errNotForGSI.Because("%v sent it with Q_Key %#x", p.Src, p.DETH.QKey))
	case d.OnMAD != nil:
		d.OnMAD(p)
	}
}
