package firmware

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
)

// Newer kinds of object have no opcodes of their own. They share those of "general
// objects", and a field gives the kind.

var objectCommands = Table{
	ifc.OpCreateGeneralObject:  {Kind: Create, Run: createGeneralObject},
	ifc.OpQueryGeneralObject:   {Kind: Query, Find: findGeneralObject, Run: queryGeneralObject},
	ifc.OpDestroyGeneralObject: Destructor(findGeneralObject),

	// Programs make a flow counter when any object will do. No flow can name it, so it stays at 0.
	ifc.OpAllocFlowCounter: {Kind: Create, Run: allocFlowCounter},
	ifc.OpQueryFlowCounter: {Kind: Query, Find: findFlowCounter, Run: succeed},

	ifc.OpAllocPD:   {Kind: Create, Run: allocPD},
	ifc.OpDeallocPD: Destructor(ByNumber((*nic.Card).FindPD)),
}

var objectKinds = map[ifc.ObjType]string{
	ifc.ObjReservedQPN: "block of reserved QP numbers",
	// It has datagrams to one address share a QP's congestion control, and rxed has none.
	ifc.ObjAVQPMapping: "mapping of an address to a QP",
}

func (c Capabilities) describeObjects() {
	var kinds uint64
	for t := range objectKinds {
		kinds |= 1 << t
	}
	h := ifc.HCACap
	fill(c.Page(ifc.CapGeneral), []fieldValue{
		{h.GeneralObjTypes, kinds}, {h.HCACap2, 1}, {h.LogMaxUmem, log2(MaxUmems)},
	})
	ifc.HCACap2.LogReservedQPNGranularity.Set(c.Page(ifc.CapGeneral2), nic.LogReservedQPNs)
}

func createGeneralObject(c *Command) error {
	f := ifc.GeneralObjIn
	var err error
	t := ifc.ObjType(f.ObjType.Get(c.In))
	switch t {
	case ifc.ObjReservedQPN:
		err = CheckRanges(c.In, Range{f.LogObjRange, 0, nic.LogReservedQPNs})
	case ifc.ObjAVQPMapping:
		// Its QP may be another context's, as on a ConnectX, so rxed does not look it up.
		mapping := ifc.CreateAVQPMappingIn.Mapping.Bytes(c.In)
		err = CheckRanges(mapping, Range{ifc.AVQPMapping.QPN, 1, ifc.Object.Number.Max()})
	default:
		err = ErrUnsupported.Because("%v is %#x, which is not among general_obj_types", f.ObjType, uint16(t))
	}
	if err != nil {
		return err
	}
	g, err := c.Card.CreateGeneralObject(c.Owner, objectKinds[t])
	if err != nil {
		return err
	}
	c.Created(g, g.Number)
	return nil
}

func findGeneralObject(c *Caller, in []byte) (nic.Object, error) {
	f := ifc.GeneralObjIn
	g, err := Lookup(c, (*nic.Card).FindGeneralObject, f.ObjID, in)
	if t := ifc.ObjType(f.ObjType.Get(in)); err == nil && objectKinds[t] != g.Kind {
		return nil, ErrField.Because("%v is %#x, and the object is the %s", f.ObjType, uint16(t), g.String())
	}
	return g, err
}

func queryGeneralObject(c *Command) error {
	ifc.GeneralObjOut.ObjID.Set(c.Out, uint64(c.Object.(*nic.GeneralObject).Number))
	return nil
}

const flowCounter = "flow counter"

func allocFlowCounter(c *Command) error {
	g, err := c.Card.CreateGeneralObject(c.Owner, flowCounter)
	if err != nil {
		return err
	}
	c.Created(g, g.Number)
	return nil
}

func findFlowCounter(c *Caller, in []byte) (nic.Object, error) {
	f := ifc.QueryFlowCounterIn.ID
	g, err := Lookup(c, (*nic.Card).FindGeneralObject, f, in)
	if err == nil && g.Kind != flowCounter {
		return nil, nic.ErrNoObject.Because("%v names the %s", f, g.String())
	}
	return g, err
}

func allocPD(c *Command) error {
	pd, err := c.Card.CreatePD(c.Owner)
	if err != nil {
		return err
	}
	c.Created(pd, uint32(pd.Number))
	return nil
}
