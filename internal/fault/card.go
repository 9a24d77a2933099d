package fault

import (
	"cmp"
	"slices"
	"syscall"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errInjected = &diag.Reason{Name: "injected"}

// ownGID is where a device's own address is in its GID table.
const ownGID = 3

// because returns a failure that names the rule as its cause.
func (r *activeRule) because(reason *diag.Reason) *diag.Failure {
	return reason.Because("fault rule %d (%v) asked for this", r.id, &r.Rule)
}

// matchCall is the kernel's InjectErrno. Every rule counts, and the first that fires decides.
func (in *Injector) matchCall(c ibcore.Call) (refusal error) {
	for _, r := range in.onCalls {
		if r.selectsCall(c) && in.try(r) && refusal == nil {
			refusal = r.because(&diag.Reason{Name: errInjected.Name, Errno: cmp.Or(r.Errno, syscall.EIO)})
		}
	}
	return refusal
}

// matchRequest is the fabric's InjectStatus.
func (in *Injector) matchRequest(q *transport.QP, op cq.Opcode) (status cq.Status, why *diag.Failure) {
	d := in.deviceOf(q)
	for _, r := range in.onRequests {
		if !r.selectsRequest(d, q, op) || !in.try(r) {
			continue
		}
		if status == cq.Success && r.Status != cq.Success {
			status, why = r.Status, errInjected.Because("%v, and the request was not executed", r.because(errInjected))
		}
		if r.incident {
			// The QP is in the middle of its work now.
			in.core.AfterCommit(func() { in.apply(r, d, q, op) })
		}
	}
	return status, why
}

// isPartitioned is the fabric's Partitioned.
func (in *Injector) isPartitioned(src roce.GID, d *nic.Card) bool {
	own, _ := d.GIDEntry(ownGID)
	return slices.ContainsFunc(in.partitions, func(r *activeRule) bool {
		return r.separates(in.core.CardAt(src), d, src, own.GID)
	})
}

func (in *Injector) deviceOf(q *transport.QP) *nic.Card {
	for _, d := range in.core.Cards() {
		if handle := d.QP(q.Number); handle != nil && handle.QP == q {
			return d
		}
	}
	return nil
}

// applyToAll makes an incident happen to all that its rule selects. If that is no
// QP yet, the rule stays armed for the first that sends.
func (in *Injector) applyToAll(r *activeRule) {
	applied := false
	for _, d := range in.core.Cards() {
		if !r.selectsDevice(d) {
			continue
		}
		qps := slices.DeleteFunc(d.QPs(), func(q *nic.QP) bool {
			return !r.selectsQP(q.Number) || q.Attr.State < qp.RTR || q.Attr.State == qp.Error
		})
		switch {
		case r.Kind == QPError || r.Kind == CQOverrun:
			for _, q := range qps {
				in.apply(r, d, q.QP, cq.Send)
				in.apply(r, d, q.QP, cq.Recv)
				applied = true
			}
		case r.QP == 0 || len(qps) > 0:
			in.apply(r, d, nil, cq.Send)
			applied = true
		}
	}
	if applied {
		r.matched++
		in.noteFiring(r)
	}
}

// apply makes an incident happen to d, or the queue of q that does op.
func (in *Injector) apply(r *activeRule, d *nic.Card, q *transport.QP, op cq.Opcode) {
	switch r.Kind {
	case QPError:
		q.Fail(r.because(errInjected))
	case CQOverrun:
		if c := cqOf(q, op); c != nil && !c.IgnoreOverrun {
			c.Fail(r.because(ring.ErrOverrun))
		}
	case DeviceFatal:
		d.Fail(r.because(errInjected).Error())
		in.fatals[d]++
		r.undo = append(r.undo, func() { in.revive(d) })
	case PortDown:
		in.holdDown(d, +1)
		r.undo = append(r.undo, func() { in.holdDown(d, -1) })
	case GIDChange:
		if driven := in.core.DeviceOf(d); driven != nil {
			r.changeGID(driven)
		}
	}
}

func cqOf(q *transport.QP, op cq.Opcode) *ring.CQ {
	if op.IsRecv() && q.Receiver != nil {
		return q.Receiver.CQ
	}
	return q.SendCQ
}

func (in *Injector) holdDown(d *nic.Card, rules int) {
	in.downs[d] += rules
	d.SetDown(in.downs[d] > 0)
}

// revive brings a card back when the last rule that failed it has ended.
func (in *Injector) revive(d *nic.Card) {
	in.fatals[d]--
	if in.fatals[d] > 0 {
		return
	}
	if driven := in.core.DeviceOf(d); driven != nil {
		driven.Revive()
	} else {
		d.Revive()
	}
	in.holdDown(d, 0)
}

// changeGID can fail only where another rule has moved the same addresses, and
// then leaves them to that rule.
func (r *activeRule) changeGID(d *ibcore.Device) {
	index := ownGID
	if r.From.IsValid() {
		i, ok := d.GIDIndex(roce.GIDFromAddr(r.From))
		if !ok {
			return
		}
		index = int(i)
	}
	old, ok := d.GID(index)
	if !ok || d.RemoveAddress(old.GID) != nil {
		return
	}
	r.took = old.GID
	next := old.Address
	next.GID = roce.GIDFromAddr(r.To)
	if r.To.IsValid() && d.AddAddress(next) == nil {
		r.undo = append(r.undo, func() { _ = d.RemoveAddress(next.GID) })
	}
	r.undo = append(r.undo, func() { _ = d.AddAddress(old.Address) })
}
