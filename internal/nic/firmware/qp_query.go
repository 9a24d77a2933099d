package firmware

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

var qpStates = map[qp.State]ifc.QPState{
	qp.Reset: ifc.QPReset, qp.Init: ifc.QPInit, qp.RTR: ifc.QPRTR, qp.RTS: ifc.QPRTS,
	qp.SQD: ifc.QPSQD, qp.SQE: ifc.QPSQE, qp.Error: ifc.QPError,
}

func queryQP(c *Command) error {
	f, q, qpc := ifc.QPC, c.Object.(*nic.QP), ifc.QueryQPOut.QPC.Bytes(c.Out)
	a, service := q.Query(), ifc.ServiceXRC
	for st, t := range qpTypes {
		if t == q.Type {
			service = st
		}
	}
	state := qpStates[a.State]
	if q.Progress().Draining {
		state = ifc.QPDraining
	}
	fill(qpc, []fieldValue{
		{f.State, uint64(state)}, {f.ST, uint64(service)}, {f.PD, uint64(q.PD)}, {f.UserIndex, uint64(q.UserIndex)},
		{f.MTU, uint64(a.PathMTU)}, {f.LogMsgMax, log2(transport.MaxMessage)}, {f.QKey, uint64(a.QKey)},
		{f.RemoteQPN, uint64(a.DestQP)}, {f.NextSendPSN, uint64(a.SendPSN)}, {f.NextRcvPSN, uint64(a.RecvPSN)},
		{f.RetryCount, uint64(a.RetryCount)}, {f.RNRRetry, uint64(a.RNRRetry)}, {f.MinRNRNAK, uint64(a.MinRNRTimer)},
		{f.CQNSnd, uint64(q.SendCQN)}, {f.CQNRcv, uint64(q.RecvCQN)},
		{f.LogSRAMax, log2(int(a.InitiatorDepth))}, {f.LogRRAMax, log2(int(a.ResponderDepth))},
	})
	for _, right := range remoteRights {
		right.field.SetBool(qpc, a.Access&right.access != 0)
	}
	f.DrainSigerr.SetBool(qpc, q.SignaturePipelining())
	describePath(f.PrimaryAddressPath.Bytes(qpc), &a)
	ifc.ADS.UDPSport.Set(f.PrimaryAddressPath.Bytes(qpc), uint64(q.SourcePort()))
	describeRings(qpc, q)
	return nil
}

func describePath(path []byte, a *qp.Attr) {
	f, to := ifc.ADS, &a.Address
	copy(f.RGID.Bytes(path), to.GID[:])
	fill(path, []fieldValue{
		{f.PKeyIndex, uint64(a.PKeyIndex)}, {f.VHCAPortNum, uint64(a.Port)}, {f.AckTimeout, uint64(a.Timeout)},
		{f.SrcAddrIndex, uint64(to.GIDIndex)}, {f.HopLimit, uint64(to.HopLimit)}, {f.FlowLabel, uint64(to.FlowLabel)},
		{f.TClass, uint64(to.TrafficClass)}, {f.DSCP, uint64(to.TrafficClass >> ecnBits)}, {f.EthPrio, uint64(to.SL)},
	})
}

// describeRings gives their sizes, and how far the card (hw) and the driver (sw) have come in each.
func describeRings(qpc []byte, q *nic.QP) {
	f := ifc.QPC
	f.NoSQ.SetBool(qpc, q.SendQueue == nil)
	if sq := q.SendQueue; sq != nil {
		fetched, posted := sq.Counters()
		fill(qpc, []fieldValue{
			{f.LogSQSize, log2(sq.Shape.Entries())},
			{f.HWSQWQEBBCounter, uint64(fetched)}, {f.SWSQWQEBBCounter, uint64(posted)},
		})
	}
	switch r := q.Receiver; {
	case r != nil && r.Shared:
		fill(qpc, []fieldValue{{f.RQType, uint64(ifc.RQShared)}, {f.SRQN, uint64(r.Number)}})
	case r == nil || r.Queue.Shape.Entries() == 0:
		f.RQType.Set(qpc, uint64(ifc.RQNone))
	default:
		if q.Attr.State != qp.Reset { // until then the driver may still be clearing it
			_ = r.Queue.ReadRecord()
		}
		taken, posted := r.Queue.Counters()
		fill(qpc, []fieldValue{
			{f.LogRQSize, log2(r.Queue.Shape.Entries())},
			{f.LogRQStride, log2(r.Queue.Shape.Stride() / mlx5.SegmentSize)},
			{f.HWRQCounter, uint64(taken)}, {f.SWRQCounter, uint64(posted)},
		})
	}
}
