package nic

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	errTransition = &diag.Reason{Name: "bad_transition", Errno: syscall.EINVAL}
	errMask       = &diag.Reason{Name: "bad_attr_mask", Errno: syscall.EINVAL}
	errAttr       = &diag.Reason{Name: "bad_attr_value", Errno: syscall.EINVAL}
)

// Modify sets the attributes that mask names, or on failure none. With
// AttrAddress, Device.Resolve comes first.
func (q *QP) Modify(attr *qp.Attr, mask qp.Mask) error {
	if err := q.ctx.checkOwn(q); err != nil {
		return err
	}
	q.catchUp()
	from, to := q.Attr.State, q.Attr.State
	if mask&qp.AttrState != 0 {
		to = attr.State
	}
	if failure := q.device.failure; failure != nil && to != qp.Reset && to != qp.Error {
		return failure
	}
	if err := q.checkMove(to, mask); err != nil {
		return err
	}
	if mask&qp.AttrCurrentState != 0 && attr.CurrentState != from {
		return errTransition.Because("cur_qp_state is %v, but the QP is in %v", attr.CurrentState, from)
	}
	if err := q.device.checkAttr(attr, mask); err != nil {
		return err
	}
	merged := merge(q.Attr, attr, mask)
	merged.State = to
	q.Apply(&merged, mask)
	if to == qp.RTS {
		q.device.fabric.expectDoorbell()
	}
	return nil
}

// Query returns the attributes as ibv_query_qp does: with the PSNs that the QP
// has come to.
func (q *QP) Query() qp.Attr {
	q.catchUp()
	attr, progress := q.Attr, q.Progress()
	attr.CurrentState = attr.State
	if attr.State >= qp.RTR {
		attr.SendPSN, attr.RecvPSN = progress.SendPSN, progress.RecvPSN
	}
	return attr
}

func (q *QP) checkMove(to qp.State, mask qp.Mask) error {
	from := q.Attr.State
	required, optional, ok := q.Type.Transition(from, to)
	switch {
	case !ok && from == qp.Error:
		return errTransition.Because("the QP is in ERR, from which it can move only to RESET, not to %v; it failed because %v", to, q.Cause)
	case !ok:
		return errTransition.Because("the QP cannot move from %v to %v; the way up is RESET, INIT, RTR, RTS", from, to)
	case required&^mask != 0:
		return errMask.Because("attr_mask lacks %v, which the move from %v to %v requires on %v", required&^mask, from, to, q.Type)
	case mask&^(required|optional) != 0:
		return errMask.Because("attr_mask has %v, which the move from %v to %v does not take on %v", mask&^(required|optional), from, to, q.Type)
	case from == qp.SQD && to == qp.SQD && q.Progress().Draining:
		return errTransition.Because("the send queue is still draining; wait for %v", diag.SQDrained)
	}
	return nil
}

func (d *Device) checkAttr(a *qp.Attr, mask qp.Mask) error {
	for _, field := range [...]struct {
		mask               qp.Mask
		name               string
		value, least, most int
	}{
		{qp.AttrPort, "port_num", int(a.Port), PortNumber, PortNumber},
		{qp.AttrPKeyIndex, "pkey_index", int(a.PKeyIndex), 0, len(d.PKeys) - 1},
		{qp.AttrPathMTU, "path_mtu, an enum ibv_mtu,", int(a.PathMTU), int(roce.MTU256), int(roce.MTU4096)},
		{qp.AttrInitiatorDepth, "max_rd_atomic", int(a.InitiatorDepth), 0, transport.MaxDepth},
		{qp.AttrResponderDepth, "max_dest_rd_atomic", int(a.ResponderDepth), 0, transport.MaxDepth},
		{qp.AttrDestQP, "dest_qp_num", int(a.DestQP), 0, int(roce.MulticastQPN)},
	} {
		if mask&field.mask != 0 && (field.value < field.least || field.value > field.most) {
			return errAttr.Because("%s is %d, and must be from %d to %d", field.name, field.value, field.least, field.most)
		}
	}
	if mask&qp.AttrPathMTU != 0 && a.PathMTU > d.MTU {
		return errAttr.Because("path_mtu is %v, above the port's active_mtu of %v", a.PathMTU, d.MTU)
	}
	if mask&qp.AttrAddress != 0 {
		return d.checkAddress(&a.Address)
	}
	return nil
}

// merge takes over the attributes that mask names. Like a card, it keeps only the
// bits of each that its field has.
func merge(old qp.Attr, a *qp.Attr, mask qp.Mask) qp.Attr {
	const retryBits = 7
	address := a.Address
	address.FlowLabel &= roce.MaxFlowLabel

	old.NotifyDrained = mask&qp.AttrNotifyDrained != 0 && a.NotifyDrained
	take(mask&qp.AttrAccess, &old.Access, a.Access&qp.RemoteAccess)
	take(mask&qp.AttrPKeyIndex, &old.PKeyIndex, a.PKeyIndex)
	take(mask&qp.AttrPort, &old.Port, a.Port)
	take(mask&qp.AttrQKey, &old.QKey, a.QKey)
	take(mask&qp.AttrAddress, &old.Address, address)
	take(mask&qp.AttrPathMTU, &old.PathMTU, a.PathMTU)
	take(mask&qp.AttrTimeout, &old.Timeout, a.Timeout&roce.MaxTimeout)
	take(mask&qp.AttrRetryCount, &old.RetryCount, a.RetryCount&retryBits)
	take(mask&qp.AttrRNRRetry, &old.RNRRetry, a.RNRRetry&retryBits)
	take(mask&qp.AttrRecvPSN, &old.RecvPSN, a.RecvPSN.Add(0))
	take(mask&qp.AttrSendPSN, &old.SendPSN, a.SendPSN.Add(0))
	take(mask&qp.AttrInitiatorDepth, &old.InitiatorDepth, a.InitiatorDepth)
	take(mask&qp.AttrResponderDepth, &old.ResponderDepth, a.ResponderDepth)
	take(mask&qp.AttrMinRNRTimer, &old.MinRNRTimer, a.MinRNRTimer&roce.MaxRNRTimer)
	take(mask&qp.AttrDestQP, &old.DestQP, a.DestQP)
	return old
}

func take[T any](named qp.Mask, field *T, value T) {
	if named != 0 {
		*field = value
	}
}
