package transport

import (
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// An unreliable datagram (UD) QP has no peer. Each WQE carries an address, each
// message is one packet, and nothing is acknowledged. A receiver takes any datagram
// that bears its Q_Key.

var errQKey = &diag.Reason{Name: "qkey_mismatch", Fix: "wr.ud.remote_qkey must be the receiving QP's qkey"}

const (
	// ownQKey, in a work request, asks for the sending QP's Q_Key.
	ownQKey = 1 << 31
	udpLen  = 8
)

// pathOf returns the path that the address vector of a WQE describes.
func (q *QP) pathOf(av *mlx5.AV) (Path, *completionError) {
	a := qp.Address{GID: av.GID, FlowLabel: av.FlowLabel, HopLimit: av.HopLimit, TrafficClass: av.TrafficClass}
	src, failure := q.port.GIDs.Source(av.GIDIndex, a.GID)
	if failure != nil {
		return Path{}, newError(cq.LocalQPOperationError, failure)
	}
	path := Path{Route: routeTo(&a, src, av.SrcPort), DestQP: roce.QPN(av.DestQP)}
	if av.SrcPort == 0 {
		path.Route.SrcPort = a.SourcePort(q.Number, path.DestQP)
	}
	return path, nil
}

// addressDatagram directs a packet as its WQE says.
func (r *Requester) addressDatagram(p *roce.Packet, av *mlx5.AV) *completionError {
	path, err := r.qp.pathOf(av)
	if err != nil {
		return err
	}
	p.Route, p.DestQP = path.Route, path.DestQP
	p.DETH = roce.DETH{QKey: av.QKey, SrcQP: r.qp.Number}
	if r.qp == r.qp.port.GSI {
		p.DETH.SrcQP = roce.GSIQPN
	}
	if av.QKey&ownQKey != 0 {
		p.DETH.QKey = r.qp.Attr.QKey
	}
	return nil
}

func (r *Responder) receiveDatagram(p *roce.Packet, raw []byte) {
	q := r.qp
	if q.BlockOwnMulticast && p.DestQP == roce.MulticastQPN && p.DETH.SrcQP == q.Number && q.port.GIDs.Has(p.Src) {
		return
	}
	if p.DETH.QKey != q.Attr.QKey {
		q.port.QKeyViolations++
		q.drop(p, errQKey.Because(
			"QP %v at %v sent it with Q_Key %#x, but this QP has %#x", p.DETH.SrcQP, p.Src, p.DETH.QKey, q.Attr.QKey))
		return
	}
	if o := r.executeDatagram(p, raw); o.verdict != accepted {
		r.discard(p, o)
	}
}

// executeDatagram places a datagram after 40 bytes that say who sent it. InfiniBand
// puts its global route header (GRH) there, and RoCEv2 the IP header. An IPv4 header
// fills only the second half.
func (r *Responder) executeDatagram(p *roce.Packet, raw []byte) outcome {
	q := r.qp
	header, size := raw[:p.Len()-udpLen], cq.GRHSize+len(p.Payload)
	if o := r.holdRecv(q.Receiver); o.verdict != accepted {
		return o
	}
	if err := r.checkRoom(size, true); err != nil {
		return recvFailed(err)
	}
	var grh [cq.GRHSize]byte
	copy(grh[cq.GRHSize-len(header):], header)
	failure := q.scatter(r.recv.buffers, 0, q.engine.DMA.Keep(grh[:]), false)
	if failure == nil {
		failure = q.scatter(r.recv.buffers, cq.GRHSize, p.Payload, true)
	}
	if failure != nil {
		return recvFailed(recvProtectionError(failure))
	}
	e := r.recvCQE(p, size)
	e.SrcQP, e.Network = uint32(p.DETH.SrcQP), mlx5.CQEIPv6
	if p.Dst.Is4() {
		e.Network = mlx5.CQEIPv4
	}
	if q == q.port.GSI {
		e.Imm = uint32(p.PKey) // QP1 is in every partition, so its driver must be told which
	}
	r.complete(&e, nil)
	return outcome{}
}
