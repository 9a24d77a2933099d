package firmware

import (
	"cmp"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// To firmware, a dynamically connected target (DCT) is not a QP. It has commands of its
// own and no states to climb: it answers initiators from the moment that it exists.

var dctCommands = Table{
	ifc.OpCreateDCT: {Kind: Create, In: ifc.CreateDCTIn.DCTC.End(), Run: createDCT},
	ifc.OpQueryDCT:  {Kind: Query, Out: ifc.QueryDCTOut.DCTC.End(), Find: findDCT, Run: queryDCT},
	// rxed raises an event for every wrong key, so a DCT is always armed.
	ifc.OpArmDCTForKeyViolation: {Kind: Modify, Find: findDCT, Run: succeed},
	ifc.OpDrainDCT:              {Kind: Destroy, Find: findDCT, Run: drainDCT},
	ifc.OpDestroyDCT:            Destructor(findDCT),
}

var targetRights = map[qp.Access]ifc.Field{
	qp.RemoteRead: ifc.DCTC.RRE, qp.RemoteWrite: ifc.DCTC.RWE, qp.RemoteAtomic: ifc.DCTC.RAE,
}

func findDCT(c *Caller, in []byte) (nic.Object, error) {
	number := roce.QPN(ifc.Object.Number.Get(in))
	q, err := c.Card.FindQP(c.Owner, number)
	if err != nil || q.Type != qp.DCT {
		return nil, nic.ErrNoObject.Because("this context has no DCT %v", number)
	}
	return q, nil
}

func (c Capabilities) describeDC() {
	h := ifc.HCACap
	c.Enable(ifc.CapGeneral, h.DCT, h.DCReqScatDataCQE, h.QPCExtension)
	fill(c.Page(ifc.CapGeneral), []fieldValue{
		{h.LogMaxRAReqDC, log2(transport.MaxDepth)}, {h.LogMaxRAResDC, log2(transport.MaxDepth)},
		{h.LogMaxDCTConnections, log2(transport.MaxDCConnections)},
		{h.LogMaxDCIStreamChannels, transport.LogMaxStreams},
		{h.LogMaxDCIErroredStreams, transport.LogMaxFailedStreams},
		{h.MaxWQESzSQDC, h.MaxWQESzSQ.Get(c.Page(ifc.CapGeneral))},
	})
}

func createDCT(c *Command) (err error) {
	f, dctc := ifc.DCTC, ifc.CreateDCTIn.DCTC.Bytes(c.In)
	context := &nic.QPContext{
		Type: qp.DCT, UserIndex: f.UserIndex.Get32(dctc), DCKey: f.DCAccessKey.Get(dctc),
		ScatterRecv: f.CSRes.IsSet(dctc), Events: sinkFor(c.Host.Raise, ifc.QueueDCT),
	}
	if context.PD, err = Lookup(c.Caller, (*nic.Card).FindPD, f.PD, dctc); err != nil {
		return err
	}
	if context.RecvCQ, err = Lookup(c.Caller, (*nic.Card).FindCQ, f.CQN, dctc); err != nil {
		return err
	}
	if context.SRQ, err = Lookup(c.Caller, (*nic.Card).FindSRQ, f.SRQN, dctc); err != nil {
		return err
	}
	attr, err := c.targetAttr(dctc)
	if err != nil {
		return err
	}
	q, err := c.Card.CreateQP(c.Owner, context)
	if err != nil {
		return err
	}
	q.Scatter32Recv = f.CSRes.Get(dctc) == scatter32Recv
	for _, to := range []qp.State{qp.Init, qp.RTR} {
		mask, _, _ := qp.DCT.Transition(q.Attr.State, to)
		if err := q.Modify(to, attr, mask); err != nil {
			return cmp.Or(c.Card.Destroy(c.Owner, q), err)
		}
	}
	c.Created(q, uint32(q.Number))
	return nil
}

func (c *Command) targetAttr(dctc []byte) (*qp.Attr, error) {
	f := ifc.DCTC
	err := CheckRanges(dctc, Range{f.Port, nic.PortNumber, nic.PortNumber},
		Range{f.PKeyIndex, 0, uint64(len(c.Card.PKeys) - 1)}, Range{f.MTU, uint64(roce.MTU256), uint64(c.Card.MTU)})
	if err != nil {
		return nil, err
	}
	index := f.MyAddrIndex.Get(dctc)
	if _, ok := c.Card.GIDEntry(int(index)); !ok {
		return nil, ErrField.Because("%v is %d, an empty entry of the GID table", f.MyAddrIndex, index)
	}
	attr := &qp.Attr{
		Port: nic.PortNumber, PKeyIndex: uint16(f.PKeyIndex.Get(dctc)), PathMTU: roce.MTU(f.MTU.Get(dctc)),
		MinRNRTimer: roce.RNRTimer(f.MinRNRNAK.Get(dctc)),
		Address: qp.Address{
			GIDIndex: uint8(index), HopLimit: uint8(f.HopLimit.Get(dctc)), FlowLabel: f.FlowLabel.Get32(dctc),
			TrafficClass: uint8(cmp.Or(f.TClass.Get(dctc), f.DSCP.Get(dctc)<<ecnBits)),
		},
	}
	for right, field := range targetRights {
		if field.IsSet(dctc) {
			attr.Access |= right
		}
	}
	return attr, nil
}

func drainDCT(c *Command) error {
	c.Object.(*nic.QP).Drain()
	return nil
}

func queryDCT(c *Command) error {
	f, q, dctc := ifc.DCTC, c.Object.(*nic.QP), ifc.QueryDCTOut.DCTC.Bytes(c.Out)
	a, target := &q.Attr, q.TargetState()
	if target.Drained {
		f.State.Set(dctc, uint64(ifc.DCTDrained))
	}
	fill(dctc, []fieldValue{
		{f.UserIndex, uint64(q.UserIndex)}, {f.PD, uint64(q.PD)}, {f.SRQN, uint64(q.Receiver.Number)},
		{f.CQN, uint64(q.RecvCQN)}, {f.DCAccessKey, q.DCKey}, {f.KeyViolations, uint64(target.KeyViolations)},
		{f.Port, uint64(a.Port)}, {f.PKeyIndex, uint64(a.PKeyIndex)}, {f.MTU, uint64(a.PathMTU)},
		{f.MinRNRNAK, uint64(a.MinRNRTimer)}, {f.MyAddrIndex, uint64(a.Address.GIDIndex)},
		{f.HopLimit, uint64(a.Address.HopLimit)}, {f.FlowLabel, uint64(a.Address.FlowLabel)},
		{f.TClass, uint64(a.Address.TrafficClass)}, {f.DSCP, uint64(a.Address.TrafficClass >> ecnBits)},
	})
	for right, field := range targetRights {
		field.SetBool(dctc, a.Access&right != 0)
	}
	return nil
}
