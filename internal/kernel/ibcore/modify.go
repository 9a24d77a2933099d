package ibcore

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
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
	return q.QP.Modify(to, attr, mask)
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
	return q.QP.Query()
}
