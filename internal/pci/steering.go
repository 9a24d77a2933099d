package pci

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ethernet"
	"github.com/rxed/rxed/internal/nic/firmware"
)

// These commands build the way of a frame: flow tables lead to TIRs, those to RQ tables,
// and those to RQs. An object that is destroyed while another leads to it drops frames.

type (
	rqTable struct {
		plain
		ethernet.RQTable
	}
	tir struct {
		plain
		ethernet.TIR
	}
	flowTable struct {
		plain
		ethernet.Table
		guest *guest
	}
	// A flowGroup is the mask that some of a table's entries share.
	flowGroup struct {
		plain
		mask []byte
	}
)

func (t *rqTable) release() {
	t.RQs = nil
	t.remove()
}

func (t *tir) release() {
	t.Table = new(ethernet.RQTable)
	t.remove()
}

func (t *flowTable) release() {
	t.guest.flowEntries -= t.Len()
	t.Table = ethernet.Table{}
	t.remove()
}

func rqtsOf(g *guest) *numbered[*rqTable]         { return &g.rqts }
func tirsOf(g *guest) *numbered[*tir]             { return &g.tirs }
func flowsOf(g *guest) *numbered[*flowTable]      { return &g.flows }
func flowGroupsOf(g *guest) *numbered[*flowGroup] { return &g.flowGroups }

var (
	findRQT, findTIR = finder(ifc.Object.Number, rqtsOf), finder(ifc.Object.Number, tirsOf)
	findFlowTable    = finder(ifc.FlowTableIn.TableID, flowsOf)

	steeringCommands = firmware.Table{
		ifc.OpCreateRQT:  {Kind: firmware.Create, In: ifc.CreateRQTIn.Size, Run: on((*guest).createRQT)},
		ifc.OpModifyRQT:  {Kind: firmware.Modify, In: ifc.ModifyRQTIn.Size, Find: findRQT, Run: on((*guest).modifyRQT)},
		ifc.OpDestroyRQT: firmware.Destructor(findRQT),

		ifc.OpCreateTIR:  {Kind: firmware.Create, In: ifc.CreateTIRIn.Size, Run: on((*guest).createTIR)},
		ifc.OpModifyTIR:  {Kind: firmware.Modify, In: ifc.ModifyTIRIn.Size, Find: findTIR, Run: modifyTIR},
		ifc.OpDestroyTIR: firmware.Destructor(findTIR),

		ifc.OpCreateFlowTable: {
			Kind: firmware.Create, In: ifc.CreateFlowTableIn.Size, Run: on((*guest).createFlowTable),
		},
		ifc.OpModifyFlowTable:  onFlowTable(ifc.CreateFlowTableIn.Size, (*guest).modifyFlowTable),
		ifc.OpSetFlowTableRoot: {In: ifc.FlowTableIn.Size, Run: on((*guest).setRoot)},
		ifc.OpDestroyFlowTable: firmware.Destructor(findFlowTable),

		ifc.OpCreateFlowGroup: {
			Kind: firmware.Create, In: ifc.CreateFlowGroupIn.Size, Run: on((*guest).createFlowGroup),
		},
		ifc.OpDestroyFlowGroup: firmware.Destructor(finder(ifc.FlowTableIn.GroupID, flowGroupsOf)),

		ifc.OpSetFlowTableEntry:    onFlowTable(ifc.SetFTEIn.Size, (*guest).setFlow),
		ifc.OpDeleteFlowTableEntry: onFlowTable(ifc.FlowTableIn.Size, (*guest).deleteFlow),
	}
)

func onFlowTable(in int, run method) firmware.Handler {
	return firmware.Handler{Kind: firmware.Modify, In: in, Find: findFlowTable, Run: on(run)}
}

func (g *guest) fillRQT(t *rqTable, rqtc []byte) error {
	f := ifc.RQTC
	most := min(f.RQNum.Len(rqtc), 1<<logMaxRQTSize)
	if err := firmware.CheckRanges(rqtc, firmware.Range{Field: f.RQTActualSize, Most: uint64(most)}); err != nil {
		return err
	}
	list := make([]*ethernet.RQ, f.RQTActualSize.Get(rqtc))
	for i := range list {
		q, err := g.rqs.at(f.RQNum.At(i), rqtc)
		if err != nil {
			return err
		}
		list[i] = q.RQ
	}
	t.RQs = list
	return nil
}

func (g *guest) createRQT(c *firmware.Command) error {
	t := new(rqTable)
	if err := g.fillRQT(t, ifc.CreateRQTIn.RQTC.Bytes(c.In)); err != nil {
		return err
	}
	return g.rqts.create(c, t)
}

func (g *guest) modifyRQT(c *firmware.Command) error {
	return g.fillRQT(c.Object.(*rqTable), ifc.ModifyRQTIn.RQTC.Bytes(c.In))
}

func (g *guest) createTIR(c *firmware.Command) error {
	f, tirc := ifc.TIRC, ifc.CreateTIRIn.TIRC.Bytes(c.In)
	domain, err := g.domains.at(f.TransportDomain, tirc)
	if err != nil {
		return err
	}
	t := &tir{TIR: ethernet.TIR{Domain: domain.number}}
	t.setLoopback(tirc)
	if f.DispType.IsSet(tirc) {
		table, err := g.rqts.at(f.IndirectTable, tirc)
		if err != nil {
			return err
		}
		t.Table = &table.RQTable
	} else {
		q, err := g.rqs.at(f.InlineRQN, tirc)
		if err != nil {
			return err
		}
		t.Table = &ethernet.RQTable{RQs: []*ethernet.RQ{q.RQ}}
	}
	return g.tirs.create(c, t)
}

// setLoopback reads a field whose bits, in spite of its name, let frames through.
func (t *tir) setLoopback(tirc []byte) {
	const unicast, multicast = 1, 2
	allowed := ifc.TIRC.SelfLBBlock.Get(tirc)
	t.Loopback.Unicast, t.Loopback.Multicast = allowed&unicast != 0, allowed&multicast != 0
}

func modifyTIR(c *firmware.Command) error {
	if ifc.ModifyTIRIn.SetsSelfLB.IsSet(c.In) {
		c.Object.(*tir).setLoopback(ifc.ModifyTIRIn.TIRC.Bytes(c.In))
	}
	return nil
}

func (g *guest) setMiss(t *flowTable, in []byte) error {
	f, context := ifc.FlowTableContext, ifc.CreateFlowTableIn.Context.Bytes(in)
	if !f.MissAction.IsSet(context) {
		t.Miss = nil
		return nil
	}
	next, err := g.flows.at(f.MissID, context)
	if err == nil {
		t.Miss = &next.Table
	}
	return err
}

func (g *guest) createFlowTable(c *firmware.Command) error {
	if err := firmware.CheckRanges(c.In, firmware.Range{Field: ifc.FlowTableIn.TableType}); err != nil {
		return err
	}
	t := &flowTable{guest: g}
	if err := g.setMiss(t, c.In); err != nil {
		return err
	}
	return g.flows.create(c, t)
}

func (g *guest) modifyFlowTable(c *firmware.Command) error {
	return g.setMiss(c.Object.(*flowTable), c.In)
}

func (g *guest) setRoot(c *firmware.Command) error {
	if ifc.In.OpMod.IsSet(c.In) { // there is to be none
		g.port.Root = nil
		return nil
	}
	t, err := g.flows.at(ifc.FlowTableIn.TableID, c.In)
	if err == nil {
		g.port.Root = &t.Table
	}
	return err
}

func (g *guest) createFlowGroup(c *firmware.Command) error {
	if _, err := g.flows.at(ifc.FlowTableIn.TableID, c.In); err != nil {
		return err
	}
	return g.flowGroups.create(c, &flowGroup{mask: ifc.CreateFlowGroupIn.MatchCriteria.Bytes(c.In)})
}

func (g *guest) setFlow(c *firmware.Command) error {
	f, context := ifc.FlowContext, ifc.SetFTEIn.Context.Bytes(c.In)
	group, err := g.flowGroups.at(f.GroupID, context)
	if err != nil {
		return err
	}
	value := f.MatchValue.Bytes(context)
	e := &ethernet.Entry{
		Index: ifc.SetFTEIn.FlowIndex.Get32(c.In), Tag: f.FlowTag.Get32(context),
		Mask: ethernet.Headers(group.mask), Value: ethernet.Headers(value),
	}
	for i := len(e.Value); i < len(value); i++ {
		if value[i]&group.mask[i] != 0 {
			return firmware.ErrUnsupported.Because("the entry matches on more than a frame's outer headers")
		}
	}
	if err := g.setDestinations(e, context); err != nil {
		return err
	}
	if t := c.Object.(*flowTable); !t.Set(e) {
		if g.flowEntries == ethernet.MaxEntries {
			t.Delete(e.Index)
			return nic.ErrTooMany.Because("the flow tables have %d entries, the limit", g.flowEntries)
		}
		g.flowEntries++
	}
	return nil
}

func (g *guest) setDestinations(e *ethernet.Entry, context []byte) error {
	const maxDestinations = 64
	f := ifc.FlowContext
	if action := f.Action.Get(context); action != ifc.FlowForward && action != ifc.FlowDrop {
		return firmware.ErrUnsupported.Because("%v is %#x, and an entry can only forward or drop", f.Action, action)
	}
	most := min(f.Destinations.Len(context), maxDestinations)
	err := firmware.CheckRanges(context, firmware.Range{Field: f.DestinationListSize, Most: uint64(most)})
	if err != nil {
		return err
	}
	for i := range int(f.DestinationListSize.Get(context)) {
		destination, id := f.Destinations.At(i).Bytes(context), ifc.FlowDestination.ID
		switch kind := ifc.FlowDestination.Type.Get(destination); kind {
		case ifc.FlowToTable:
			t, err := g.flows.at(id, destination)
			if err != nil {
				return err
			}
			e.Tables = append(e.Tables, &t.Table)
		case ifc.FlowToTIR:
			t, err := g.tirs.at(id, destination)
			if err != nil {
				return err
			}
			e.TIRs = append(e.TIRs, &t.TIR)
		default:
			return firmware.ErrUnsupported.Because("destination %d is of type %d, and not a flow table or a TIR",
				i, kind)
		}
	}
	return nil
}

func (g *guest) deleteFlow(c *firmware.Command) error {
	t, index := c.Object.(*flowTable), ifc.SetFTEIn.FlowIndex.Get32(c.In)
	if !t.Delete(index) {
		return nic.ErrNoObject.Because("%s has no entry %d", t.String(), index)
	}
	g.flowEntries--
	return nil
}
