package firmware

import (
	"time"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

var (
	findCQ     = ByNumber((*nic.Card).FindCQ)
	cqCommands = Table{
		ifc.OpCreateCQ:  {Kind: Create, In: ifc.CreateCQIn.Size, Run: createCQ},
		ifc.OpModifyCQ:  {Kind: Modify, In: ifc.ModifyCQIn.CQC.End(), Find: findCQ, Run: modifyCQ},
		ifc.OpQueryCQ:   {Kind: Query, Out: ifc.QueryCQOut.CQC.End(), Find: findCQ, Run: queryCQ},
		ifc.OpDestroyCQ: Destructor(findCQ),
	}
)

func createCQ(c *Command) error {
	f, cqc := ifc.CQC, ifc.CreateCQIn.CQC.Bytes(c.In)
	err := CheckRanges(cqc, Range{f.CQESz, 0, 1}, Range{f.LogCQSize, 0, log2(nic.MaxCQEs)}, Range{f.CQECompEn, 0, 0})
	if err != nil {
		return err
	}
	shape := mlx5.NewRing(1<<f.LogCQSize.Get(cqc), mlx5.CQESize<<f.CQESz.Get(cqc))
	place, err := c.locateCQ(cqc, shape)
	if err != nil {
		return err
	}
	doorbell, _, err := c.Host.Doorbells(f.UARPage.Get32(cqc))
	if err != nil {
		return Blame(f.UARPage, err)
	}
	eq, err := c.Host.EQ(f.EQN.Get32(cqc))
	if err != nil {
		return Blame(f.EQN, err)
	}
	var cq *nic.CQ
	host := c.Host
	cq, err = c.Card.CreateCQ(c.Owner, nic.CQContext{
		Memory: place.Ring(0, shape), IgnoreOverrun: f.OI.IsSet(cqc), Collapsed: f.CC.IsSet(cqc),
		Doorbell: doorbell, Completions: sinkFor(eq, 0),
		Events: nic.EventFunc(func(nic.Event) { host.Raise(cqError(cq)) }),
	})
	if err != nil {
		return err
	}
	cq.Need(place.Needs...)
	cq.GuardZeroedRing()
	cq.Moderate(int(f.CQMaxCount.Get(cqc)), periodOf(cqc))
	c.Created(cq, cq.Number)
	return nil
}

func (c *Command) locateCQ(cqc []byte, shape mlx5.Ring) (Place, error) {
	in, f := ifc.CreateCQIn, ifc.CQC
	buffer := Buffer{
		Size: uint64(shape.Size()), Offset: in.CQUmemOffset.Get(c.In),
		Umem: in.CQUmemID.Get32(c.In), UmemField: in.CQUmemID,
	}
	buffer.inPages(in.PAS.Bytes(c.In), pageSizeOf(f.LogPageSize, cqc), f.PageOffset, cqc)
	return c.Host.Locate(buffer, &Record{f.DBRUmemID.Get32(cqc), f.DBRUmemID, f.DBRAddr.Get(cqc)})
}

func periodOf(cqc []byte) time.Duration {
	return time.Duration(ifc.CQC.CQPeriod.Get(cqc)) * time.Microsecond
}

func cqError(cq *nic.CQ) Event {
	e := Event{Type: ifc.EventCQError, Number: cq.Number, Syndrome: ifc.CQAccessViolation}
	if cq.Failure.Reason == ring.ErrOverrun {
		e.Syndrome = ifc.CQOverrun
	}
	return e
}

// modifyCQ changes the parts of its moderation that the command selects.
func modifyCQ(c *Command) error {
	const selectPeriod, selectCount, selectOverrun = 1, 2, 4
	if err := CheckRanges(c.In, Range{ifc.In.OpMod, 0, 0}); err != nil {
		return err
	}
	cq, cqc := c.Object.(*nic.CQ), ifc.ModifyCQIn.CQC.Bytes(c.In)
	selected := ifc.ModifyCQIn.FieldSelect.Get(c.In)
	count, period := cq.Moderation()
	if selected&selectPeriod != 0 {
		period = periodOf(cqc)
	}
	if selected&selectCount != 0 {
		count = int(ifc.CQC.CQMaxCount.Get(cqc))
	}
	if selected&selectOverrun != 0 {
		cq.IgnoreOverrun = ifc.CQC.OI.IsSet(cqc)
	}
	cq.Moderate(count, period)
	return nil
}

func queryCQ(c *Command) error {
	const overflowed, writeFailed = 0x9, 0xa // values of cqc.status
	f, cq, cqc := ifc.CQC, c.Object.(*nic.CQ), ifc.QueryCQOut.CQC.Bytes(c.Out)
	_ = cq.ReadRecord() // if it cannot be read, the last reading stands
	count, period := cq.Moderation()
	fill(cqc, []fieldValue{
		{f.CQESz, log2(cq.Shape.Stride() / mlx5.CQESize)}, {f.LogCQSize, log2(cq.Shape.Entries())},
		{f.CQMaxCount, uint64(count)}, {f.CQPeriod, uint64(period / time.Microsecond)},
		{f.ProducerCounter, uint64(cq.Produced())}, {f.ConsumerCounter, uint64(cq.Produced() - uint32(cq.Unpolled()))},
	})
	f.OI.SetBool(cqc, cq.IgnoreOverrun)
	f.CC.SetBool(cqc, cq.Collapsed)
	switch {
	case cq.Failure == nil: // the status is 0
	case cq.Failure.Reason == ring.ErrOverrun:
		f.Status.Set(cqc, overflowed)
	default:
		f.Status.Set(cqc, writeFailed)
	}
	return nil
}
