package nic

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var (
	// ErrTransition is the reason when a QP cannot move from its state to another.
	ErrTransition = &diag.Reason{Name: "bad_transition", Errno: syscall.EINVAL}
	errAttr       = &diag.Reason{Name: "bad_attr_value", Errno: syscall.EINVAL}
)

// Modify moves the QP to a state, and sets the attributes that mask names. On failure
// it changes nothing. A new QP is in RESET. In INIT it takes receives, in RTR (ready to
// receive) it answers a peer, and in RTS (ready to send) it executes sends.
func (q *QP) Modify(to qp.State, attr *qp.Attr, mask qp.Mask) error {
	if err := q.CheckTransition(to); err != nil {
		return err
	}
	if to == qp.SQD && q.Progress().Draining {
		return ErrTransition.Because("the send queue is still draining; wait for %v", diag.SQDrained)
	}
	if err := q.checkAttr(attr, mask); err != nil {
		return err
	}
	if q.Attr.State == qp.Reset && q.card.engine.QPObserver != nil {
		q.card.PollDoorbells() // or a doorbell from before the reset would pass for a new one
	}
	merged := merge(q.Attr, attr, mask)
	merged.State = to
	q.Apply(&merged, mask)
	if to == qp.RTS {
		q.card.network.ExpectDoorbell()
	}
	return nil
}

// CheckTransition finds out whether the QP can move to a state.
func (q *QP) CheckTransition(to qp.State) error {
	from := q.Attr.State
	switch _, _, ok := q.Type.Transition(from, to); {
	case q.card.failureFor(q.owner) != nil && to != qp.Reset && to != qp.Error:
		return q.card.failureFor(q.owner)
	case !ok && q.Type == qp.DCT:
		return ErrTransition.Because("a DCT cannot move from %v to %v; its only way is RESET, INIT, RTR", from, to)
	case !ok && from == qp.Error:
		return ErrTransition.Because(
			"the QP is in ERR, from which it can move only to RESET, not to %v; it failed because %v", to, q.Cause)
	case !ok:
		return ErrTransition.Because("the QP cannot move from %v to %v; the way up is RESET, INIT, RTR, RTS", from, to)
	}
	return nil
}

// Query returns the attributes, with the PSNs that the QP has come to.
func (q *QP) Query() qp.Attr {
	attr, progress := q.Attr, q.Progress()
	attr.CurrentState = attr.State
	if attr.State >= qp.RTR {
		attr.SendPSN, attr.RecvPSN = progress.SendPSN, progress.RecvPSN
	}
	return attr
}

func (q *QP) checkAttr(a *qp.Attr, mask qp.Mask) error {
	c := q.card
	for _, field := range [...]struct {
		mask               qp.Mask
		name               string
		value, least, most int
	}{
		{qp.AttrPort, "port_num", int(a.Port), PortNumber, PortNumber},
		{qp.AttrPKeyIndex, "pkey_index", int(a.PKeyIndex), 0, len(c.PKeys) - 1},
		{qp.AttrPathMTU, "path_mtu, an enum ibv_mtu,", int(a.PathMTU), int(roce.MTU256), int(roce.MTU4096)},
		{qp.AttrInitiatorDepth, "max_rd_atomic", int(a.InitiatorDepth), 0, transport.MaxDepth},
		{qp.AttrResponderDepth, "max_dest_rd_atomic", int(a.ResponderDepth), 0, transport.MaxDepth},
		{qp.AttrDestQP, "dest_qp_num", int(a.DestQP), 0, int(roce.MulticastQPN)},
	} {
		if mask&field.mask != 0 && (field.value < field.least || field.value > field.most) {
			return errAttr.Because(
				"%s is %d, and must be from %d to %d", field.name, field.value, field.least, field.most)
		}
	}
	if mask&qp.AttrPathMTU != 0 && a.PathMTU > c.MTU {
		return errAttr.Because("path_mtu is %v, above the port's active_mtu of %v", a.PathMTU, c.MTU)
	}
	if mask&qp.AttrAddress != 0 {
		dst := a.Address.GID
		if own, ok := c.GIDEntry(int(a.Address.GIDIndex)); ok && q.Type.IsDC() {
			dst = own.GID // it has no one peer, so any source will do
		}
		if _, failure := c.Source(a.Address.GIDIndex, dst); failure != nil {
			return failure
		}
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
