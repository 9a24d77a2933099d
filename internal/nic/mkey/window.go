package mkey

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

var errWindow = &diag.Reason{Name: "window_misused"}

// ChangeWindow executes a UMR on the window whose key, with any tag, is value.
func (t *Table) ChangeWindow(value uint32, u *mlx5.UMR, by User) *diag.Failure {
	w := t.slot(value)
	switch {
	case w == nil || !w.Kind.IsWindow():
		return errWindow.Because("key %#x does not name a memory window", value)
	case w.PD != by.PD:
		return ErrPD.Because("window %#x belongs to protection domain %d, but QP %v is in protection domain %d",
			value, w.PD, by.QPN, by.PD)
	case !u.Free && u.Region.Len == 0:
		return errWindow.Because("window %#x can be bound to one range of a region, and the UMR asks for more", value)
	case (w.Kind == WindowType2) != (u.CheckFree || u.CheckQPN):
		return errWindow.Because(
			"window %#x is of type %d; ibv_bind_mw changes type 1, and work requests change type 2", value, int(w.Kind))
	case u.CheckFree && w.region != nil:
		return errWindow.Because("type 2 window %#x is still bound; invalidate it first", w.Value)
	case u.CheckQPN && w.region != nil && w.qpn != by.QPN:
		return ErrQP.Because(
			"window %#x was bound through QP %v, so QP %v cannot invalidate it", w.Value, w.qpn, by.QPN)
	case u.Free:
		t.end(w, "invalidated")
		return nil
	}
	return t.bind(w, u, by)
}

func (t *Table) bind(w *Key, u *mlx5.UMR, by User) *diag.Failure {
	rights := qp.AccessOf(u.Access)
	r := Request{Key: u.Region.LKey, Addr: u.Region.Addr, Len: u.Len}
	if rights&(qp.RemoteWrite|qp.RemoteAtomic) != 0 {
		r.Needs = qp.LocalWrite
	}
	// A ConnectX does not ask that the region have IBV_ACCESS_MW_BIND.
	region, failure := t.lookup(&r, by)
	switch {
	case failure != nil:
		return failure
	case region.Kind.IsWindow():
		return errWindow.Because("a window cannot be bound to another window, %#x", r.Key)
	case region.defined != nil:
		return errWindow.Because("a window can be bound only to a region from ibv_reg_mr, and %#x is not one", r.Key)
	case region.Access&r.Needs != r.Needs:
		return ErrAccess.Because("a writable window needs %v, which region %#x lacks", r.Needs, r.Key)
	case !region.covers(r.Addr, r.Len):
		return region.outside(&r)
	}
	t.end(w, "")
	region.Windows++
	w.retag(u.Tag)
	w.region, w.qpn = region, tiedQP(u.QPN)
	w.Mapping = Mapping{
		PD: w.PD, Space: region.Space, Addr: region.Addr + (r.Addr - region.IOVA), IOVA: u.Start, Len: u.Len,
		Access: rights | region.Access&qp.OnDemand,
	}
	return nil
}

// tiedQP returns the one QP that the qpn of a key's context allows, or 0 for any.
func tiedQP(qpn uint32) roce.QPN {
	if qpn == mlx5.AnyQP {
		return 0
	}
	return roce.QPN(qpn)
}
