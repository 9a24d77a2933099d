package firmware

import (
	"cmp"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// Each move between a QP's states is a command of its own, and carries a whole context.
// The move decides which fields count, and opt_param_mask adds some optional ones.

var optionalAttrs = map[ifc.OptParams]qp.Mask{
	ifc.OptRRE | ifc.OptRAE | ifc.OptRWE: qp.AttrAccess,

	ifc.OptPKeyIndex:  qp.AttrPKeyIndex,
	ifc.OptQKey:       qp.AttrQKey,
	ifc.OptRNRTimeout: qp.AttrMinRNRTimer,
	ifc.OptPort:       qp.AttrPort,
}

var remoteRights = [...]struct {
	field  ifc.Field
	option ifc.OptParams
	access qp.Access
}{
	{ifc.QPC.RRE, ifc.OptRRE, qp.RemoteRead},
	{ifc.QPC.RWE, ifc.OptRWE, qp.RemoteWrite},
	{ifc.QPC.RAE, ifc.OptRAE, qp.RemoteAtomic},
}

// stop returns the handler of a move that any state allows, and that has no context.
func stop(to qp.State) Handler {
	return Handler{Kind: Modify, Find: findQP, Run: func(c *Command) error {
		return c.Object.(*nic.QP).Modify(to, &qp.Attr{}, 0)
	}}
}

func transition(from, to qp.State) Handler {
	return Handler{Kind: Modify, In: ifc.ModifyQPIn.QPC.End(), Find: findQP, Run: func(c *Command) error {
		q := c.Object.(*nic.QP)
		attr, mask, err := c.QPAttr(from, to)
		if err != nil {
			return err
		}
		if err := c.resetStream(q); err != nil {
			return err
		}
		if err := q.Modify(to, attr, mask); err != nil {
			return err
		}
		c.setExtras(q, from, mask)
		return nil
	}}
}

// extParams returns the optional fields that were added after opt_param_mask had filled up.
func (c *Command) extParams() ifc.ExtParams {
	return ifc.ExtParams(ifc.ModifyQPIn.OptParamMaskExt.Get(c.In))
}

// resetStream lets a DCI's failed stream work again, if the command names one.
func (c *Command) resetStream(q *nic.QP) error {
	if c.extParams()&ifc.ExtStreamID == 0 {
		return nil
	}
	f := ifc.QPCExt.DCIStreamChannelID
	if stream := f.Get(ifc.ModifyQPIn.QPCExt.Bytes(c.In)); !q.ResetStream(uint16(stream)) {
		return ErrState.Because("%v is %d, and %s has no such stream that has failed", f, stream, q.String())
	}
	return nil
}

// setExtras takes over the fields for which verbs have no attribute.
func (c *Command) setExtras(q *nic.QP, from qp.State, mask qp.Mask) {
	qpc := ifc.ModifyQPIn.QPC.Bytes(c.In)
	if from == qp.Reset || ifc.OptParams(ifc.ModifyQPIn.OptParamMask.Get(c.In))&ifc.OptDrainSigerr != 0 {
		q.SetSignaturePipelining(ifc.QPC.DrainSigerr.IsSet(qpc))
	}
	// Switches choose among equal routes by the source port, so programs vary it.
	port := ifc.ADS.UDPSport.Get(ifc.QPC.PrimaryAddressPath.Bytes(qpc))
	if port != 0 && (mask&qp.AttrAddress != 0 || c.extParams()&ifc.ExtUDPSport != 0) {
		q.SetSourcePort(uint16(port))
	}
}

// QPAttr parses the input of a move of the command's QP, and says which attributes count.
func (c *Command) QPAttr(from, to qp.State) (*qp.Attr, qp.Mask, error) {
	q, qpc := c.Object.(*nic.QP), ifc.ModifyQPIn.QPC.Bytes(c.In)
	switch state := q.Attr.State; state {
	case from: // as it should be
	case qp.Error:
		return nil, 0, nic.ErrTransition.Because(
			"%s is in ERR, not %v; it failed because %v", q.String(), from, q.Cause)
	default:
		return nil, 0, nic.ErrTransition.Because("%s is in %v, not %v", q.String(), state, from)
	}
	options := ifc.OptParams(ifc.ModifyQPIn.OptParamMask.Get(c.In))
	mask, optional, _ := q.Type.Transition(from, to)
	if mask&qp.AttrAccess != 0 {
		options |= ifc.OptRRE | ifc.OptRAE | ifc.OptRWE
	}
	for option, attr := range optionalAttrs {
		if options&option != 0 {
			mask |= attr & optional
		}
	}
	attr := attrOf(qpc)
	attr.Access = q.Attr.Access
	for _, right := range remoteRights {
		switch {
		case options&right.option == 0: // it stays as it is
		case right.field.IsSet(qpc):
			attr.Access |= right.access
		default:
			attr.Access &^= right.access
		}
	}
	return attr, mask, c.checkAttr(qpc, attr, mask)
}

func attrOf(qpc []byte) *qp.Attr {
	f, path := ifc.QPC, ifc.QPC.PrimaryAddressPath.Bytes(qpc)
	return &qp.Attr{
		PKeyIndex: uint16(ifc.ADS.PKeyIndex.Get(path)), Port: uint8(ifc.ADS.VHCAPortNum.Get(path)),
		QKey: f.QKey.Get32(qpc), Address: addressOf(path), PathMTU: roce.MTU(f.MTU.Get(qpc)),
		DestQP:  roce.QPN(f.RemoteQPN.Get(qpc)),
		RecvPSN: roce.PSN(f.NextRcvPSN.Get(qpc)), SendPSN: roce.PSN(f.NextSendPSN.Get(qpc)),
		Timeout: roce.Timeout(ifc.ADS.AckTimeout.Get(path)), MinRNRTimer: roce.RNRTimer(f.MinRNRNAK.Get(qpc)),
		RetryCount: uint8(f.RetryCount.Get(qpc)), RNRRetry: uint8(f.RNRRetry.Get(qpc)),
		InitiatorDepth: 1 << f.LogSRAMax.Get(qpc), ResponderDepth: 1 << f.LogRRAMax.Get(qpc),
	}
}

// ecnBits is how many low bits of a traffic class are not its differentiated services code point.
const ecnBits = 2

// addressOf ignores the MAC address, since rxed finds its peers by GID.
func addressOf(path []byte) qp.Address {
	f := ifc.ADS
	return qp.Address{
		GID: roce.GID(f.RGID.Bytes(path)), GIDIndex: uint8(f.SrcAddrIndex.Get(path)),
		FlowLabel: f.FlowLabel.Get32(path), HopLimit: uint8(f.HopLimit.Get(path)), SL: uint8(f.EthPrio.Get(path)),
		TrafficClass: uint8(cmp.Or(f.TClass.Get(path), f.DSCP.Get(path)<<ecnBits)),
	}
}

// checkAttr refuses what the card would, but under the names of the mailbox.
func (c *Command) checkAttr(qpc []byte, attr *qp.Attr, mask qp.Mask) error {
	f, path := ifc.QPC, ifc.QPC.PrimaryAddressPath.Bytes(qpc)
	for _, check := range [...]struct {
		attr    qp.Mask
		context []byte
		Range
	}{
		{qp.AttrPort, path, Range{ifc.ADS.VHCAPortNum, nic.PortNumber, nic.PortNumber}},
		{qp.AttrPKeyIndex, path, Range{ifc.ADS.PKeyIndex, 0, uint64(len(c.Card.PKeys) - 1)}},
		{qp.AttrPathMTU, qpc, Range{f.MTU, uint64(roce.MTU256), uint64(c.Card.MTU)}},
		{qp.AttrInitiatorDepth, qpc, Range{f.LogSRAMax, 0, log2(transport.MaxDepth)}},
		{qp.AttrResponderDepth, qpc, Range{f.LogRRAMax, 0, log2(transport.MaxDepth)}},
	} {
		if mask&check.attr == 0 {
			continue
		}
		if err := CheckRanges(check.context, check.Range); err != nil {
			return err
		}
	}
	if mask&qp.AttrAddress == 0 {
		return nil
	}
	if attr.Address.GID == (roce.GID{}) {
		return ErrField.Because("%v is all zeros; RoCE has no LIDs, so it must be the peer's GID", ifc.ADS.RGID)
	}
	if _, failure := c.Card.Source(attr.Address.GIDIndex, attr.Address.GID); failure != nil {
		return Blame(ifc.ADS.SrcAddrIndex, failure)
	}
	return nil
}
