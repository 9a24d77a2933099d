package mlx5

import "slices"

// UMR is a KeyChange as libmlx5 builds it for a memory window: a key that lends
// peers part of one region. It binds the window, or invalidates it.
type UMR struct {
	CheckFree bool // fail unless the window is unbound
	CheckQPN  bool // fail unless it was bound through this QP
	Free      bool // invalidate, rather than bind

	Tag    uint8  // the new low byte of the key
	QPN    uint32 // the one QP that may use the window, or AnyQP
	Access UMRAccess
	Start  uint64 // the address by which peers name the first byte
	Len    uint64

	Region Data // the memory behind the window
}

// The fields that a window has.
const (
	invalidateMask = KeyTag | KeyFree
	bindMask       = KeyLen | KeyStart | KeyLocalWrite | KeyRemoteRead | KeyRemoteWrite | KeyAtomic
	windowMask     = invalidateMask | bindMask | KeyQPN
)

func (u *UMR) isZero() bool {
	return !u.Free && !u.CheckFree && !u.CheckQPN && u.QPN == 0 && u.Len == 0 && u.Region.Len == 0
}

// from fills u if c could be for a window. The region is the first segment of rest.
func (u *UMR) from(c *KeyChange, rest []byte) error {
	oneRegion := c.Flags&UMRInline != 0 && len(rest) >= SegmentSize && c.List.Len <= BlockSize &&
		(c.List.Len == 0 || !slices.ContainsFunc(c.List.Inline[SegmentSize:], isNotZero))
	if c.Mask&^windowMask != 0 || c.BSF != nil || !c.Context.Free && !oneRegion {
		return nil
	}
	k := &c.Context
	*u = UMR{
		CheckFree: c.Flags&UMRCheckFree != 0, CheckQPN: c.Flags&UMRCheckQPN != 0, Free: k.Free, QPN: AnyQP, Tag: k.Tag,
	}
	if c.Mask&KeyQPN != 0 {
		u.QPN = k.QPN
	}
	if u.Free {
		return nil
	}
	u.Access, u.Start, u.Len = k.Access, k.Start, k.Len
	u.Region.decodePointer(rest)
	return checkKLM(u.Region.Len)
}

func isNotZero(b byte) bool { return b != 0 }

func (u *UMR) append(b []byte) []byte {
	c := KeyChange{
		Flags:   UMRInline | UMROffset | bitIf(u.CheckFree, UMRCheckFree) | bitIf(u.CheckQPN, UMRCheckQPN),
		Mask:    invalidateMask,
		Context: KeyContext{Free: u.Free, QPN: u.QPN, Tag: u.Tag},
	}
	if u.CheckFree || u.CheckQPN || u.QPN != AnyQP {
		c.Mask |= KeyQPN
	}
	if u.Free {
		return c.append(b)
	}
	var list [BlockSize]byte
	u.Region.append(list[:0])
	c.Mask |= bindMask
	c.Context.Access, c.Context.Start, c.Context.Len = u.Access, u.Start, u.Len
	c.List.Inline = list[:]
	return c.append(b)
}
