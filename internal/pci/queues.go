package pci

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ethernet"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/mlx5"
)

// These commands make the queues of the guest's network interface, and of its programs'
// raw packet QPs. Package ethernet says what each object is.

// ethernetObjects is all that a guest has made for frames.
type ethernetObjects struct {
	sqs   numbered[*sq]
	rqs   numbered[*rq]
	tiss  numbered[*tis]
	tirs  numbered[*tir]
	rqts  numbered[*rqTable]
	flows numbered[*flowTable]

	flowGroups  numbered[*flowGroup]
	flowEntries int
}

func newEthernetObjects() ethernetObjects {
	// A doorbell does not say whether it is for an SQ or a QP, so their numbers differ.
	const most, firstSQ, firstRQ = 1 << logMaxQueues, 0xf00000, 0xf80000
	return ethernetObjects{
		sqs: newNumbered[*sq]("SQ", firstSQ, firstSQ+most-1), rqs: newNumbered[*rq]("RQ", firstRQ, firstRQ+most-1),
		tiss: newNumbered[*tis]("TIS", 1, most), tirs: newNumbered[*tir]("TIR", 1, most),
		rqts:       newNumbered[*rqTable]("RQ table", 1, most),
		flows:      newNumbered[*flowTable]("flow table", 1, most),
		flowGroups: newNumbered[*flowGroup]("flow group", 1, most),
	}
}

type (
	sq struct {
		plain
		*ethernet.SQ
	}
	rq struct {
		plain
		*ethernet.RQ
	}
	// A tis, a transport interface for sending, puts SQs in a transport domain.
	tis struct {
		plain
		domain uint32
	}
)

func (q *sq) release() {
	q.SetState(ifc.QueueReset)
	q.remove()
}

func (q *rq) release() {
	q.SetState(ifc.QueueReset)
	q.remove()
}

func sqsOf(g *guest) *numbered[*sq]   { return &g.sqs }
func rqsOf(g *guest) *numbered[*rq]   { return &g.rqs }
func tissOf(g *guest) *numbered[*tis] { return &g.tiss }

var (
	findSQ, findRQ = finder(ifc.Object.Number, sqsOf), finder(ifc.Object.Number, rqsOf)

	queueCommands = firmware.Table{
		ifc.OpCreateTIS:  {Kind: firmware.Create, In: ifc.CreateTISIn.Size, Run: on((*guest).createTIS)},
		ifc.OpModifyTIS:  nothingToDo, // it sets a priority, and there is one class of traffic
		ifc.OpDestroyTIS: destructor(tissOf),

		ifc.OpCreateSQ:  {Kind: firmware.Create, In: ifc.CreateSQIn.Size, Run: on((*guest).createSQ)},
		ifc.OpModifySQ:  {Kind: firmware.Modify, In: ifc.ModifySQIn.Size, Find: findSQ, Run: modifySQ},
		ifc.OpQuerySQ:   {Kind: firmware.Query, Out: ifc.QuerySQOut.Size, Find: findSQ, Run: querySQ},
		ifc.OpDestroySQ: firmware.Destructor(findSQ),

		ifc.OpCreateRQ:  {Kind: firmware.Create, In: ifc.CreateRQIn.Size, Run: on((*guest).createRQ)},
		ifc.OpModifyRQ:  {Kind: firmware.Modify, In: ifc.ModifyRQIn.Size, Find: findRQ, Run: modifyRQ},
		ifc.OpQueryRQ:   {Kind: firmware.Query, Out: ifc.QueryRQOut.Size, Find: findRQ, Run: queryRQ},
		ifc.OpDestroyRQ: firmware.Destructor(findRQ),
	}
)

func (g *guest) createTIS(c *firmware.Command) error {
	domain, err := g.domains.at(ifc.CreateTISIn.TransportDomain, c.In)
	if err != nil {
		return err
	}
	return g.tiss.create(c, &tis{domain: domain.number})
}

// queueContext parses what an SQ's context and an RQ's have in common.
func (g *guest) queueContext(
	cqn ifc.Field, outer, wq []byte, leastStride, mostStride uint,
) (context ethernet.QueueContext, err error) {
	f := ifc.WQ
	err = firmware.CheckRanges(wq,
		firmware.Range{Field: f.WQType, Least: uint64(ifc.WQCyclic), Most: uint64(ifc.WQCyclic)},
		firmware.Range{Field: f.WQSignature}, firmware.Range{Field: f.LogWQSz, Most: log2(nic.MaxWRs)},
		firmware.Range{Field: f.LogWQStride, Least: log2(leastStride), Most: log2(mostStride)})
	if err != nil {
		return context, err
	}
	if context.PD, err = g.pdOrNone(f.PD, wq); err != nil {
		return context, err
	}
	if context.CQ, err = firmware.Lookup(&g.caller, (*nic.Card).FindCQ, cqn, outer); err != nil {
		return context, err
	}
	shape := mlx5.NewRing(1<<f.LogWQSz.Get(wq), 1<<f.LogWQStride.Get(wq))
	place, err := g.caller.LocateWQ(wq, shape)
	context.Memory = place.Ring(0, shape)
	return context, err
}

func (g *guest) createSQ(c *firmware.Command) error {
	f, sqc := ifc.SQC, ifc.CreateSQIn.SQC.Bytes(c.In)
	context, err := g.queueContext(f.CQN, sqc, f.WQ.Bytes(sqc), mlx5.BlockSize, mlx5.BlockSize)
	if err != nil {
		return err
	}
	via := new(tis) // a queue for NOPs has none
	if f.TISLstSz.IsSet(sqc) {
		if via, err = g.tiss.at(f.TISNum0, sqc); err != nil {
			return err
		}
	}
	q := new(sq)
	if err := g.sqs.create(c, q, context.PD, context.CQ); err != nil {
		return err
	}
	context.Number, context.UserIndex = q.number, f.UserIndex.Get32(sqc)
	q.SQ = g.port.NewSQ(context, via.domain)
	return nil
}

func (g *guest) createRQ(c *firmware.Command) error {
	f, rqc := ifc.RQC, ifc.CreateRQIn.RQC.Bytes(c.In)
	err := firmware.CheckRanges(rqc, firmware.Range{Field: f.MemRQType}, firmware.Range{Field: f.ScatterFCS})
	if err != nil {
		return err
	}
	context, err := g.queueContext(f.CQN, rqc, f.WQ.Bytes(rqc), mlx5.SegmentSize, nic.MaxRecvWQE)
	if err != nil {
		return err
	}
	q := new(rq)
	if err := g.rqs.create(c, q, context.PD, context.CQ); err != nil {
		return err
	}
	context.Number, context.UserIndex = q.number, f.UserIndex.Get32(rqc)
	q.RQ = g.port.NewRQ(context)
	q.StripVLAN = !f.VSD.IsSet(rqc)
	return nil
}

// move takes a queue to the state in a field of its context.
func move(from ifc.QueueState, field ifc.Field, context []byte, setState func(ifc.QueueState)) error {
	switch to := ifc.QueueState(field.Get(context)); {
	case to != ifc.QueueReset && to != ifc.QueueReady && to != ifc.QueueError:
		return firmware.ErrField.Because("%v is %d, and must be 0 (reset), 1 (ready) or 3 (error)", field, to)
	case from == ifc.QueueError && to == ifc.QueueReady:
		return firmware.ErrState.Because("the queue has failed, and must be reset before it is made ready")
	default:
		setState(to)
		return nil
	}
}

func modifySQ(c *firmware.Command) error {
	q := c.Object.(*sq)
	defer q.Doorbell() // what has been posted is sent, or flushed
	return move(q.State, ifc.SQC.State, ifc.ModifySQIn.SQC.Bytes(c.In), q.SetState)
}

func modifyRQ(c *firmware.Command) error {
	const selectVSD = 2
	q, rqc := c.Object.(*rq), ifc.ModifyRQIn.RQC.Bytes(c.In)
	err := move(q.State, ifc.RQC.State, rqc, q.SetState)
	if err == nil && ifc.ModifyRQIn.ModifyBitmask.Get(c.In)&selectVSD != 0 {
		q.StripVLAN = !ifc.RQC.VSD.IsSet(rqc)
	}
	return err
}

func querySQ(c *firmware.Command) error {
	f, q := ifc.SQC, c.Object.(*sq)
	fill(ifc.QuerySQOut.SQC.Bytes(c.Out), []setting{{f.State, uint64(q.State)}, {f.CQN, uint64(q.CQ.Number)}})
	return nil
}

func queryRQ(c *firmware.Command) error {
	f, q := ifc.RQC, c.Object.(*rq)
	fill(ifc.QueryRQOut.RQC.Bytes(c.Out), []setting{{f.State, uint64(q.State)}, {f.CQN, uint64(q.CQ.Number)}})
	return nil
}
