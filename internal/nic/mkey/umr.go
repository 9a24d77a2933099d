package mkey

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
)

var (
	errUMR   = &diag.Reason{Name: "umr_refused"}
	errInUse = &diag.Reason{
		Name: "key_not_free",
		Fix:  "invalidate the key before registering it again, unless the peer's SEND has done so",
	}
	errNoRemoteInvalidate = &diag.Reason{
		Name: "key_not_invalidatable",
		Fix:  "create the key with MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE, which sets en_rinval",
	}
)

// IsDefined reports whether value, with any tag, names a key from Define. A UMR on such
// a key is for Change, and any other is for ChangeWindow.
func (t *Table) IsDefined(value uint32) bool {
	k := t.slot(value)
	return k != nil && k.defined != nil
}

// Change executes a UMR on a key for which IsDefined is true. list holds the bytes of
// c.List. It changes only what the mask names, and on failure nothing.
func (t *Table) Change(value uint32, c *mlx5.KeyChange, list []byte, by User) *diag.Failure {
	k := t.slot(value)
	if failure := k.checkChange(c, by); failure != nil {
		return failure
	}
	if failure := t.change(k, c, list); failure != nil {
		return failure.Reason.Because("in the UMR of %v %#x, %v", k.Kind, k.Value, failure)
	}
	return nil
}

// checkChange finds out whether k is in a state for this UMR, and whether by may post it.
func (k *Key) checkChange(c *mlx5.KeyChange, by User) *diag.Failure {
	const writes = mlx5.UMRLocalWrite | mlx5.UMRRemoteWrite | mlx5.UMRAtomic
	addsWrites := c.Context.Access&c.Mask.Access()&writes != 0 && k.Access&qp.LocalWrite == 0
	switch {
	case k.PD != by.PD && !by.Privileged:
		return ErrPD.Because("%v %#x belongs to protection domain %d, but QP %v is in protection domain %d",
			k.Kind, k.Value, k.PD, by.QPN, by.PD)
	case !k.defined.allowsUMR:
		return errUMR.Because("%v %#x was created without umr_en, so no UMR can change it", k.Kind, k.Value)
	case c.Mask&mlx5.KeyPD != 0 && PD(c.Context.PD) != k.PD && !by.Privileged:
		return errUMR.Because("only a kernel's UMR QP can move %v %#x to another protection domain", k.Kind, k.Value)
	case k.Kind == Region && (c.Mask&mlx5.KeyLen != 0 && c.Context.Len > k.Len || addsWrites):
		return errUMR.Because("key %#x is over a umem, so a UMR cannot lengthen it or make it writable", k.Value)
	case c.Flags&mlx5.UMRCheckFree != 0 && !k.IsFree():
		return errInUse.Because("the UMR needs %v %#x to be free, but it is still valid, for %d bytes at %#x",
			k.Kind, k.Value, k.Len, k.IOVA)
	case c.Flags&mlx5.UMRCheckInUse != 0 && k.IsFree():
		return ErrStale.Because("the UMR needs %v %#x to be valid, but it was %s", k.Kind, k.Value, k.ended)
	case c.Flags&mlx5.UMRCheckQPN != 0 && k.qpn != 0 && k.qpn != by.QPN:
		return ErrQP.Because("%v %#x is tied to QP %v, so QP %v cannot change it", k.Kind, k.Value, k.qpn, by.QPN)
	}
	return nil
}

func (t *Table) change(k *Key, c *mlx5.KeyChange, list []byte) *diag.Failure {
	d := k.defined
	next := merge(d.context, &c.Context, c.Mask)
	if failure := k.checkContext(&next); failure != nil {
		return failure
	}
	format, failure := t.decodeBSF(k, c.BSF, PD(next.PD))
	if failure != nil {
		return failure
	}
	moves := PD(next.PD) != k.PD && d.onNewPD != nil
	if moves {
		if failure := d.onNewPD(PD(next.PD)); failure != nil {
			return failure
		}
	}
	// A list that comes with a new length, and at no offset, is a whole new layout.
	isWhole := c.Flags&mlx5.UMROffset == 0 && c.Mask&mlx5.KeyLen != 0
	if failure := d.store(k.Kind, c.Offset, list, isWhole); failure != nil {
		if moves {
			_ = d.onNewPD(k.PD) // back to a domain that it has just left, which cannot fail
		}
		return failure
	}
	d.restart(format)
	t.adopt(k, &next, "invalidated")
	return nil
}

// merge returns a context with the fields that mask names taken from another.
func merge(c mlx5.KeyContext, from *mlx5.KeyContext, mask mlx5.KeyMask) mlx5.KeyContext {
	take(mask&mlx5.KeyLen, &c.Len, from.Len)
	take(mask&mlx5.KeyLen, &c.Length64, from.Length64)
	take(mask&mlx5.KeyPageSize, &c.LogPageSize, from.LogPageSize)
	take(mask&mlx5.KeyStart, &c.Start, from.Start)
	take(mask&mlx5.KeyPD, &c.PD, from.PD)
	take(mask&mlx5.KeyRemoteInvalidate, &c.RemoteInvalidate, from.RemoteInvalidate)
	take(mask&mlx5.KeySignatureErrors, &c.SignatureErrors, from.SignatureErrors)
	take(mask&mlx5.KeySignatures, &c.Signatures, from.Signatures)
	take(mask&mlx5.KeyTag, &c.Tag, from.Tag)
	take(mask&mlx5.KeyQPN, &c.QPN, from.QPN)
	take(mask&mlx5.KeyFree, &c.Free, from.Free)
	c.Access = c.Access&^mask.Access() | from.Access&mask.Access()
	return c
}

func take[T any](named mlx5.KeyMask, field *T, value T) {
	if named != 0 {
		*field = value
	}
}

// Invalidate frees the key that a SEND with invalidate names.
func (t *Table) Invalidate(rkey uint32, by User) *diag.Failure {
	k, failure := t.lookup(&Request{Key: rkey, Needs: qp.RemoteAccess}, by)
	switch {
	case failure != nil:
		return failure
	case k.defined == nil && k.Kind != WindowType2:
		return errWindow.Because("rkey %#x is not a type 2 window, so a SEND cannot invalidate it", rkey)
	case k.defined == nil: // a type 2 window
	case !k.defined.context.RemoteInvalidate:
		return errNoRemoteInvalidate.Because("%v %#x lacks en_rinval, so a SEND cannot invalidate it", k.Kind, rkey)
	default:
		k.defined.context.Free, k.defined.context.QPN, k.qpn = true, mlx5.AnyQP, 0
	}
	t.end(k, "invalidated by the peer")
	return nil
}

// MayLeadTo reports whether a UMR on target could change what an access by lkey
// does. It does not search lkey's list, and so says yes for any indirect key.
func (t *Table) MayLeadTo(lkey, target uint32) bool {
	k, changed := t.slot(lkey), t.slot(target)
	return k != nil && changed != nil && (k == changed || k.Kind.IsIndirect() && !changed.IsFree())
}
