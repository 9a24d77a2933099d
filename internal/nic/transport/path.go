package transport

import (
	"cmp"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// Path is the way to one peer.
type Path struct {
	Route  roce.Route
	DestQP roce.QPN
	// Outside says that the peer is not on this fabric.
	Outside bool

	// On DC: the header of every packet and, from a DCI, the responder that DestQP has lent.
	dc        roce.DCETH
	responder roce.QPN
}

// defaultHopLimit stands in for 0, which many programs leave in their address.
const defaultHopLimit = 64

func routeTo(a *qp.Address, src roce.GID, srcPort uint16) roce.Route {
	return roce.Route{
		Src: src, Dst: a.GID, SrcPort: srcPort,
		TrafficClass: a.TrafficClass, FlowLabel: a.FlowLabel, HopLimit: cmp.Or(a.HopLimit, defaultHopLimit),
	}
}

// connectedPath returns the path that q's attributes describe.
func (q *QP) connectedPath() Path {
	a, dest := &q.Attr.Address, q.Attr.DestQP
	src, _ := q.port.GIDs.Source(a.GIDIndex, a.GID) // checked before the attributes were applied
	route := routeTo(a, src, a.SourcePort(q.Number, dest))
	return Path{Route: route, DestQP: dest, Outside: q.engine.network.IsOutside(a.GID)}
}

// newPacket starts a packet from q along a path. It lasts until the next.
func (q *QP) newPacket(path *Path, op roce.Operation, psn roce.PSN) *roce.Packet {
	p := &q.engine.packet
	p.Route = path.Route
	p.BTH = roce.BTH{Migrated: true}
	// Like a ConnectX, tell the switches on the way that they may mark the packet.
	// A program cannot mark its own.
	if path.Outside || p.ECN() == roce.CongestionExperienced {
		p.SetECN(roce.ECT0)
	}
	p.Opcode, p.PKey = q.Type.Service().Opcode(op), q.port.PKey(q.Attr.PKeyIndex)
	p.DestQP, p.PSN = cmp.Or(path.responder, path.DestQP), psn
	p.DC = path.dc
	return p
}

// SourcePort returns the UDP source port of a connected QP's packets. Switches choose
// among their routes by it.
func (q *QP) SourcePort() uint16 { return q.requester.path.Route.SrcPort }

// SetSourcePort replaces the port that the QP's address gave it.
func (q *QP) SetSourcePort(port uint16) {
	q.requester.path.Route.SrcPort, q.responder.path.Route.SrcPort = port, port
}
