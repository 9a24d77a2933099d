package pci

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

var (
	findSRQ     = firmware.ByNumber((*nic.Card).FindSRQ)
	xrcCommands = firmware.Table{
		ifc.OpAllocXRCD:   {Kind: firmware.Create, Run: allocXRCD},
		ifc.OpDeallocXRCD: firmware.Destructor(firmware.ByNumber((*nic.Card).FindXRCD)),

		ifc.OpCreateXRCSRQ:  {Kind: firmware.Create, In: ifc.CreateXRCSRQIn.Size, Run: on((*guest).createXRCSRQ)},
		ifc.OpArmXRCSRQ:     {Kind: firmware.Modify, Find: findSRQ, Run: armXRCSRQ},
		ifc.OpQueryXRCSRQ:   {Kind: firmware.Query, Out: ifc.QueryXRCSRQOut.Size, Find: findSRQ, Run: queryXRCSRQ},
		ifc.OpDestroyXRCSRQ: firmware.Destructor(findSRQ),
	}
)

func allocXRCD(c *firmware.Command) error {
	domain, err := c.Card.CreateXRCD(c.Owner)
	if err == nil {
		c.Created(domain, domain.Number)
	}
	return err
}

func (g *guest) createXRCTarget(c *firmware.Command, qpc []byte) error {
	domain, err := firmware.Lookup(c.Caller, (*nic.Card).FindXRCD, ifc.QPC.XRCD, qpc)
	if err != nil {
		return err
	}
	q, err := g.CreateQP(c.Owner, &nic.QPContext{Type: qp.XRCRecv, XRCD: domain, Events: c.Events(ifc.QueueQP)})
	if err == nil {
		c.Created(q, uint32(q.Number))
	}
	return err
}

func (g *guest) createXRCSRQ(c *firmware.Command) (err error) {
	const recordAlignment = 2 // bits, which the context leaves out
	in, f, srqc := ifc.CreateXRCSRQIn, ifc.XRCSRQC, ifc.CreateXRCSRQIn.XRCSRQC.Bytes(c.In)
	context := nic.SRQContext{UserIndex: f.UserIndex.Get32(srqc), Events: c.Events(ifc.QueueQP)}
	if context.PD, err = firmware.Lookup(c.Caller, (*nic.Card).FindPD, f.PD, srqc); err != nil {
		return err
	}
	if context.CQ, err = firmware.Lookup(c.Caller, (*nic.Card).FindCQ, f.CQN, srqc); err != nil {
		return err
	}
	if context.XRCD, err = firmware.Lookup(c.Caller, (*nic.Card).FindXRCD, f.XRCD, srqc); err != nil {
		return err
	}
	shape := mlx5.NewRing(1<<f.LogXRCSRQSize.Get(srqc), mlx5.SegmentSize<<f.LogRQStride.Get(srqc))
	place, err := g.Locate(
		pagesOf(in.PAS.Bytes(c.In), shape.Size(), f.LogPageSize.Get(srqc), f.PageOffset.Get(srqc)),
		&firmware.Record{Addr: f.DBRecordAddrH.Get(srqc)<<32 | f.DBRecordAddrL.Get(srqc)<<recordAlignment})
	if err != nil {
		return err
	}
	context.Memory = place.Ring(0, shape)
	s, err := g.CreateSRQ(c.Owner, context)
	if err == nil {
		c.Created(s, s.Number)
	}
	return err
}

func armXRCSRQ(c *firmware.Command) error {
	return firmware.Blame(ifc.ArmSRQIn.LWM, c.Object.(*nic.SRQ).Arm(int(ifc.ArmSRQIn.LWM.Get(c.In))))
}

func queryXRCSRQ(c *firmware.Command) error {
	f, s := ifc.XRCSRQC, c.Object.(*nic.SRQ)
	shape := s.Queue.Shape
	fill(ifc.QueryXRCSRQOut.XRCSRQC.Bytes(c.Out), []setting{
		{f.PD, uint64(s.PD)}, {f.UserIndex, uint64(s.UserIndex)}, {f.LWM, uint64(s.Limit())},
		{f.LogXRCSRQSize, log2(uint(shape.Entries()))}, {f.LogRQStride, log2(uint(shape.Stride() / mlx5.SegmentSize))},
	})
	return nil
}
