package firmware

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/mlx5"
)

// A receive memory pool (RMP) is firmware's name for a shared receive queue.

var (
	findRMP     = ByNumber((*nic.Card).FindSRQ)
	rmpCommands = Table{
		ifc.OpCreateRMP:  {Kind: Create, In: ifc.CreateRMPIn.Size, Run: createRMP},
		ifc.OpModifyRMP:  {Kind: Modify, In: ifc.ModifyRMPIn.Size, Find: findRMP, Run: modifyRMP},
		ifc.OpQueryRMP:   {Kind: Query, Out: ifc.QueryRMPOut.Size, Find: findRMP, Run: queryRMP},
		ifc.OpDestroyRMP: Destructor(findRMP),
	}
)

func createRMP(c *Command) error {
	rmpc := ifc.CreateRMPIn.RMPC.Bytes(c.In)
	f, wq := ifc.WQ, ifc.RMPC.WQ.Bytes(rmpc)
	if err := CheckRanges(rmpc, Range{ifc.RMPC.BasicCyclicRcvWQE, 0, 0}); err != nil {
		return err
	}
	err := CheckRanges(wq,
		Range{f.WQType, uint64(ifc.WQLinkedList), uint64(ifc.WQCyclic)}, Range{f.WQSignature, 0, 0},
		Range{f.LogWQSz, 0, log2(nic.MaxSRQWRs)},
		Range{f.LogWQStride, log2(mlx5.SRQLinkSize + mlx5.SegmentSize), log2(nic.MaxRecvWQE)},
		Range{f.LWM, 0, 1<<f.LogWQSz.Get(wq) - 1})
	if err != nil {
		return err
	}
	pd, err := Lookup(c.Caller, (*nic.Card).FindPD, f.PD, wq)
	if err != nil {
		return err
	}
	shape := mlx5.NewRing(1<<f.LogWQSz.Get(wq), 1<<f.LogWQStride.Get(wq))
	place, err := c.LocateWQ(wq, shape)
	if err != nil {
		return err
	}
	s, err := c.Card.CreateSRQ(c.Owner, nic.SRQContext{
		Memory: place.Ring(0, shape), PD: pd, Events: sinkFor(c.Host.Raise, 0),
		Cyclic: ifc.WQType(f.WQType.Get(wq)) == ifc.WQCyclic,
	})
	if err != nil {
		return err
	}
	s.Need(place.Needs...)
	c.Created(s, s.Number)
	return s.Arm(int(f.LWM.Get(wq)))
}

// LocateWQ finds the ring and the doorbell record that an ifc.WQ names.
func (c *Caller) LocateWQ(wq []byte, shape mlx5.Ring) (Place, error) {
	f := ifc.WQ
	buffer := Buffer{Size: uint64(shape.Size()), Umem: f.WQUmemID.Get32(wq), UmemField: f.WQUmemID}
	buffer.inPages(f.PAS.Bytes(wq), pageSizeOf(f.LogWQPGSz, wq), f.PageOffset, wq)
	return c.Host.Locate(buffer, &Record{f.DBRUmemID.Get32(wq), f.DBRUmemID, f.DBRAddr.Get(wq)})
}

// modifyRMP arms it. All that can change is its limit, the low water mark (lwm).
func modifyRMP(c *Command) error {
	if err := CheckRanges(c.In, Range{ifc.ModifyRMPIn.Bitmask, 0, 1}); err != nil {
		return err
	}
	if !ifc.ModifyRMPIn.Bitmask.IsSet(c.In) {
		return nil
	}
	wq := ifc.RMPC.WQ.Bytes(ifc.ModifyRMPIn.RMPC.Bytes(c.In))
	return Blame(ifc.WQ.LWM, c.Object.(*nic.SRQ).Arm(int(ifc.WQ.LWM.Get(wq))))
}

func queryRMP(c *Command) error {
	f, s, rmpc := ifc.WQ, c.Object.(*nic.SRQ), ifc.QueryRMPOut.RMPC.Bytes(c.Out)
	order := ifc.WQLinkedList
	if s.Queue.Cyclic {
		order = ifc.WQCyclic
	}
	_ = s.Queue.ReadRecord() // if it cannot be read, the last reading stands
	taken, posted := s.Queue.Counters()
	ifc.RMPC.State.Set(rmpc, uint64(ifc.QueueReady))
	fill(ifc.RMPC.WQ.Bytes(rmpc), []fieldValue{
		{f.WQType, uint64(order)}, {f.PD, uint64(s.PD)}, {f.LWM, uint64(s.Limit())},
		{f.LogWQSz, log2(s.Queue.Shape.Entries())}, {f.LogWQStride, log2(s.Queue.Shape.Stride())},
		{f.HWCounter, uint64(taken)}, {f.SWCounter, uint64(posted)},
	})
	return nil
}
