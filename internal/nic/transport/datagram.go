package transport

import (
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errQKey = &diag.Reason{Name: "qkey_mismatch", Fix: "wr.ud.remote_qkey must be the receiving QP's qkey"}

const (
	// ownQKey, in a work request, asks for the sending QP's Q_Key.
	ownQKey = 1 << 31
	udpLen  = 8
)

// address directs a datagram as its WQE says.
func (q *QP) address(p *roce.Packet, av *mlx5.AV) *fault {
	a := qp.Address{GID: av.GID, FlowLabel: av.FlowLabel, HopLimit: av.HopLimit, TrafficClass: av.TrafficClass}
	src, failure := q.port.Source(av.GIDIndex, a.GID)
	if failure != nil {
		return newFault(cq.LocalQPOperationError, failure)
	}
	p.DestQP, p.DETH = roce.QPN(av.DestQP), roce.DETH{QKey: av.QKey, SrcQP: q.Number}
	if av.QKey&ownQKey != 0 {
		p.DETH.QKey = q.Attr.QKey
	}
	if p.Route = routeTo(&a, src, av.SrcPort); av.SrcPort == 0 {
		p.SrcPort = a.SourcePort(q.Number, p.DestQP)
	}
	return nil
}

func (q *QP) handleDatagram(p *roce.Packet, raw []byte) {
	switch {
	case q.BlockOwnMulticast && p.DestQP == roce.MulticastQPN && p.DETH.SrcQP == q.Number && q.port.Has(p.Src):
		return
	case p.DETH.QKey != q.Attr.QKey:
		q.port.QKeyViolations++
		q.drop(p, errQKey.Because("QP %v at %v sent it with Q_Key %#x, but this QP has %#x", p.DETH.SrcQP, p.Src, p.DETH.QKey, q.Attr.QKey))
		return
	}
	switch r := q.takeDatagram(p, raw); {
	case r == nil:
	case r == notReady:
		q.count(diag.OutOfBuffer)
		q.drop(p, errNoRecv.Because("no receive was posted"))
	case r.recv != nil:
		q.failRecv(r.recv)
	default:
		q.Fail(r.why)
	}
}

// takeDatagram puts the IP header at the end of the room for a GRH. An IPv4
// header fills only half of it.
func (q *QP) takeDatagram(p *roce.Packet, raw []byte) *refusal {
	header, size := raw[:p.Len()-udpLen], cq.GRHSize+len(p.Payload)
	if r := q.holdRecv(q.Receiver); r != nil {
		return r
	}
	if r := q.checkRoom(size, true); r != nil {
		return r
	}
	var grh [cq.GRHSize]byte
	copy(grh[cq.GRHSize-len(header):], header)
	if r := q.fillRecv(0, q.e.Writer.Writes.Keep(grh[:]), false); r != nil {
		return r
	}
	if r := q.fillRecv(cq.GRHSize, p.Payload, true); r != nil {
		return r
	}
	e := q.recvCQE(p, size)
	if e.SrcQP, e.Network = uint32(p.DETH.SrcQP), mlx5.CQEIPv6; p.Dst.Is4() {
		e.Network = mlx5.CQEIPv4
	}
	q.completeRecv(&e, nil)
	return nil
}
