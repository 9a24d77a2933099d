package ibcore

import (
	"math/bits"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
)

var errMask = &diag.Reason{Name: "bad_attr_mask", Errno: syscall.EINVAL}

// Modify sets the attributes that mask names, or on failure none. Each move between
// states requires some, and allows some more. With AttrAddress, Device.Resolve comes first.
func (q *QP) Modify(attr *qp.Attr, mask qp.Mask) error {
	if err := q.ctx.checkOwn(q); err != nil {
		return err
	}
	q.catchUp()
	from, to := q.Attr.State, q.Attr.State
	if mask&qp.AttrState != 0 {
		to = attr.State
	}
	if err := q.CheckTransition(to); err != nil {
		return err
	}
	if err := checkMask(q.Type, from, to, mask); err != nil {
		return err
	}
	if mask&qp.AttrCurrentState != 0 && attr.CurrentState != from {
		return nic.ErrTransition.Because("cur_qp_state is %v, but the QP is in %v", attr.CurrentState, from)
	}
	if mask&qp.AttrAddress != 0 && !q.Type.IsDC() {
		if err := q.ctx.Device.checkAddress(&attr.Address); err != nil {
			return err
		}
	}
	if err := q.ctx.Device.core.tolerate(q.whyLinuxRefuses(to, attr, mask)); err != nil {
		return err
	}
	return q.QP.Modify(to, q.forCard(*attr, mask), mask)
}

// forCard returns the attributes as Linux passes them on.
func (q *QP) forCard(attr qp.Attr, mask qp.Mask) *qp.Attr {
	attr.InitiatorDepth, attr.ResponderDepth = roundDepth(attr.InitiatorDepth), roundDepth(attr.ResponderDepth)
	if d := q.ctx.Device; mask&qp.AttrAddress != 0 && hasOnePeer(q.Type) && d.isRouted(&attr.Address) {
		attr.Address.HopLimit = d.core.HopLimit(attr.Address.GID)
	}
	return &attr
}

// roundDepth rounds a number of READs up to a power of two, since a card keeps only its
// logarithm. It leaves 0, which takes away the right to read, and what the card will refuse.
func roundDepth(n uint8) uint8 {
	if n == 0 || n > transport.MaxDepth {
		return n
	}
	return 1 << bits.Len8(n-1)
}

func checkMask(t qp.Type, from, to qp.State, mask qp.Mask) error {
	required, optional, _ := t.Transition(from, to)
	missing, extra := required&^mask, mask&^(required|optional)
	switch {
	case missing != 0:
		return errMask.Because("attr_mask lacks %v, which the move from %v to %v requires on %v", missing, from, to, t)
	case extra != 0:
		return errMask.Because("attr_mask has %v, which the move from %v to %v does not take on %v", extra, from, to, t)
	}
	return nil
}

// Query returns the attributes as ibv_query_qp does.
func (q *QP) Query() qp.Attr {
	q.catchUp()
	attr := q.QP.Query()
	if hasOnePeer(q.Type) && q.Type.Reliable() && attr.State >= qp.RTR {
		if attr.ResponderDepth == 0 {
			attr.Access &= qp.RemoteWrite
		}
		attr.InitiatorDepth, attr.ResponderDepth = max(attr.InitiatorDepth, 1), max(attr.ResponderDepth, 1)
	}
	return attr
}
