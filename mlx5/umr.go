package mlx5

// UMR is what follows the control segment of an OpUMR WQE as libmlx5 builds it
// for memory windows: struct mlx5_wqe_umr_ctrl_seg, struct
// mlx5_wqe_mkey_context_seg and, for a bind, one struct mlx5_wqe_umr_klm_seg.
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

// AnyQP is the QPN of a window that is tied to no QP.
const AnyQP = mask24

// UMRAccess is the access_flags byte of a memory key context.
type UMRAccess uint8

// The rights of a memory key.
const (
	UMRLocalWrite UMRAccess = 1 << (iota + 3)
	UMRRemoteRead
	UMRRemoteWrite
	UMRAtomic
)

const (
	umrCtrlSize = 48
	mkeySize    = 64
	klmListSize = 64

	umrInline            = 1 << 7
	umrCheckFree         = 1 << 5
	umrTranslationOffset = 1 << 4
	umrCheckQPN          = 1 << 3

	// The mask says which fields of the key context change.
	umrMaskInvalidate = 1<<13 | 1<<29 // the tag and the free bit
	umrMaskQPN        = 1 << 14
	umrMaskBind       = 1<<0 | 1<<6 | 0xf<<18 // the length, the start and the rights

	mkeyFree = 1 << 6
)

func (u *UMR) decode(r *cursor) error {
	ctrl, mkey := r.take(umrCtrlSize), r.take(mkeySize)
	if mkey == nil {
		return r.tooSmall("UMR control and key context")
	}
	flags, mask := ctrl[0], be.Uint64(ctrl[8:])
	*u = UMR{
		CheckFree: flags&umrCheckFree != 0, CheckQPN: flags&umrCheckQPN != 0, Free: mkey[0]&mkeyFree != 0,
		QPN: AnyQP, Tag: mkey[7],
	}
	if mask&^(umrMaskInvalidate|umrMaskQPN|umrMaskBind) != 0 {
		return fieldError("mkey_mask", "%#x changes more than a memory window has", mask)
	}
	if mask&umrMaskQPN != 0 {
		u.QPN = be.Uint32(mkey[4:]) >> 8
	}
	if u.Free {
		return nil
	}
	klm := r.take(SegmentSize)
	switch {
	case flags&umrInline == 0:
		return fieldError("flags", "%#02x: the UMR's translation is not inline", flags)
	case klm == nil:
		return r.tooSmall("KLM")
	}
	u.Access, u.Start, u.Len = UMRAccess(mkey[2]), be.Uint64(mkey[16:]), be.Uint64(mkey[24:])
	if u.Region.decodePointer(klm); u.Region.Len > inlineBit {
		return fieldError("byte_count", "of the KLM is %d, past the limit of 2 GiB", u.Region.Len)
	}
	return nil
}

func (u *UMR) append(b []byte) []byte {
	var ctrl [umrCtrlSize]byte
	var mkey [mkeySize]byte
	mask := uint64(umrMaskInvalidate)
	ctrl[0] = umrInline | umrTranslationOffset
	if u.CheckFree {
		ctrl[0] |= umrCheckFree
	}
	if u.CheckQPN {
		ctrl[0] |= umrCheckQPN
	}
	if u.CheckFree || u.CheckQPN || u.QPN != AnyQP {
		mask |= umrMaskQPN
	}
	be.PutUint32(mkey[4:], u.QPN<<8|uint32(u.Tag))
	if u.Free {
		mkey[0] = mkeyFree
	} else {
		mask |= umrMaskBind
		be.PutUint16(ctrl[4:], klmListSize/SegmentSize)
		mkey[2] = byte(u.Access)
		be.PutUint64(mkey[16:], u.Start)
		be.PutUint64(mkey[24:], u.Len)
	}
	be.PutUint64(ctrl[8:], mask)
	b = append(append(b, ctrl[:]...), mkey[:]...)
	if u.Free {
		return b
	}
	return appendZeros(u.Region.append(b), klmListSize-SegmentSize)
}
