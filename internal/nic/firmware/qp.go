package firmware

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	findQP     = ByNumber(qpByNumber)
	qpCommands = Table{
		ifc.OpCreateQP:    {Kind: Create, In: ifc.CreateQPIn.Size, Run: createQP},
		ifc.OpRST2INITQP:  transition(qp.Reset, qp.Init),
		ifc.OpINIT2INITQP: transition(qp.Init, qp.Init),
		ifc.OpINIT2RTRQP:  transition(qp.Init, qp.RTR),
		ifc.OpRTR2RTSQP:   transition(qp.RTR, qp.RTS),
		ifc.OpRTS2RTSQP:   transition(qp.RTS, qp.RTS),
		ifc.OpSQERR2RTSQP: transition(qp.SQE, qp.RTS),
		ifc.OpSQDRTSQP:    transition(qp.SQD, qp.RTS),
		ifc.Op2ERRQP:      stop(qp.Error),
		ifc.Op2RSTQP:      stop(qp.Reset),
		ifc.OpQueryQP:     {Kind: Query, Out: ifc.QueryQPOut.QPC.End(), Find: findQP, Run: queryQP},
		ifc.OpDestroyQP:   Destructor(findQP),
	}
)

func qpByNumber(card *nic.Card, o *nic.Owner, n uint32) (*nic.QP, error) {
	q, err := card.FindQP(o, roce.QPN(n))
	if err == nil && q.Type == qp.DCT {
		return nil, nic.ErrNoObject.Because("%#x is a DCT, which has commands of its own", n)
	}
	return q, err
}

// These values of cs_req and cs_res let a CQE carry only 32 bytes of data, where others allow 64.
const scatter32Send, scatter32Recv = 0x11, 0x1

var qpTypes = map[ifc.ServiceType]qp.Type{
	ifc.ServiceRC: qp.RC, ifc.ServiceUC: qp.UC, ifc.ServiceUD: qp.UD, ifc.ServiceDCI: qp.DCI,
}

func createQP(c *Command) error {
	context, needs, err := c.QPContext()
	if err != nil {
		return err
	}
	q, err := c.Card.CreateQP(c.Owner, context)
	if err != nil {
		return err
	}
	qpc := ifc.CreateQPIn.QPC.Bytes(c.In)
	q.Scatter32Send, q.Scatter32Recv = ifc.QPC.CSReq.Get(qpc) == scatter32Send, ifc.QPC.CSRes.Get(qpc) == scatter32Recv
	q.Need(needs...)
	c.Created(q, uint32(q.Number))
	return nil
}

// QPContext parses the input of CREATE_QP. It also returns what holds the QP's memory.
func (c *Command) QPContext() (*nic.QPContext, []nic.Object, error) {
	f, qpc := ifc.QPC, ifc.CreateQPIn.QPC.Bytes(c.In)
	t, ok := qpTypes[ifc.ServiceType(f.ST.Get(qpc))]
	if !ok {
		return nil, nil, ErrField.Because(
			"%v is %d, and must be 0 (RC), 1 (UC), 2 (UD) or 5 (DCI)", f.ST, f.ST.Get(qpc))
	}
	err := CheckRanges(qpc, Range{f.OffloadType, 0, 0}, Range{f.WQSignature, 0, 0},
		Range{f.LogRQStride, 0, log2(nic.MaxRecvWQE / mlx5.SegmentSize)},
		Range{f.LogNumDCIStreamChannels, 0, transport.LogMaxStreams},
		Range{f.LogNumDCIErroredStreams, 0, transport.LogMaxFailedStreams})
	if err != nil {
		return nil, nil, err
	}
	context := &nic.QPContext{
		Type: t, UserIndex: f.UserIndex.Get32(qpc), Events: sinkFor(c.Host.Raise, ifc.QueueQP),
		ScatterSend: f.CSReq.IsSet(qpc), ScatterRecv: f.CSRes.IsSet(qpc), BlockOwnMulticast: f.BlockLBMC.IsSet(qpc),
	}
	streams := nic.Streams{
		LogConcurrent: uint8(f.LogNumDCIStreamChannels.Get(qpc)), LogFailed: uint8(f.LogNumDCIErroredStreams.Get(qpc)),
	}
	if streams != (nic.Streams{}) {
		context.Streams = &streams
	}
	if err := c.attachQP(context, qpc); err != nil {
		return nil, nil, err
	}
	needs, err := c.locateQP(context, qpc)
	return context, needs, err
}

// attachQP finds the objects that a QP depends on.
func (c *Command) attachQP(context *nic.QPContext, qpc []byte) (err error) {
	f := ifc.QPC
	if context.PD, err = Lookup(c.Caller, (*nic.Card).FindPD, f.PD, qpc); err != nil {
		return err
	}
	// A QP that lacks one of its queues need not name a CQ for it.
	sendCQ, recvCQ, receives := f.CQNSnd, f.CQNRcv, ifc.RQType(f.RQType.Get(qpc))
	if receives == ifc.RQNone {
		recvCQ = sendCQ
	} else if f.NoSQ.IsSet(qpc) {
		sendCQ = recvCQ
	}
	if context.SendCQ, err = Lookup(c.Caller, (*nic.Card).FindCQ, sendCQ, qpc); err != nil {
		return err
	}
	if context.RecvCQ, err = Lookup(c.Caller, (*nic.Card).FindCQ, recvCQ, qpc); err != nil {
		return err
	}
	switch receives {
	case ifc.RQOwn, ifc.RQNone:
		return nil
	case ifc.RQShared:
		context.SRQ, err = Lookup(c.Caller, (*nic.Card).FindSRQ, f.SRQN, qpc)
		return err
	}
	return ErrField.Because("%v is %d, and must be 0 (its own ring), 1 (an SRQ) or 3 (none)", f.RQType, receives)
}

// locateQP finds a QP's rings and its doorbell. One buffer holds the receive ring, and
// then the send ring.
func (c *Command) locateQP(context *nic.QPContext, qpc []byte) (needs []nic.Object, err error) {
	in, f := ifc.CreateQPIn, ifc.QPC
	var send, recv mlx5.Ring
	if ifc.RQType(f.RQType.Get(qpc)) == ifc.RQOwn {
		recv = mlx5.NewRing(1<<f.LogRQSize.Get(qpc), mlx5.SegmentSize<<f.LogRQStride.Get(qpc))
	}
	if !f.NoSQ.IsSet(qpc) {
		send = mlx5.NewRing(1<<f.LogSQSize.Get(qpc), mlx5.BlockSize)
	}
	_, context.Doorbell, err = c.Host.Doorbells(f.UARPage.Get32(qpc))
	if err != nil && send.Entries() > 0 {
		return nil, Blame(f.UARPage, err)
	}
	buffer := Buffer{
		Size: uint64(recv.Size() + send.Size()), Offset: in.WQUmemOffset.Get(c.In),
		Umem: in.WQUmemID.Get32(c.In), UmemField: in.WQUmemID,
	}
	buffer.inPages(in.PAS.Bytes(c.In), pageSizeOf(f.LogPageSize, qpc), f.PageOffset, qpc)
	place, err := c.Host.Locate(buffer, &Record{f.DBRUmemID.Get32(qpc), f.DBRUmemID, f.DBRAddr.Get(qpc)})
	if err != nil {
		return nil, err
	}
	context.Recv, context.Send = place.Ring(0, recv), place.Ring(recv.Size(), send)
	// Firmware knows only the rings, so a WQE may be as large as the format allows.
	context.Caps = qp.Caps{
		SendWRs: send.Entries(), SendSGEs: mlx5.MaxSendWQE / mlx5.SegmentSize, Inline: mlx5.MaxSendWQE,
		RecvWRs: recv.Entries(), RecvSGEs: recv.Stride() / mlx5.SegmentSize,
	}
	return place.Needs, nil
}
