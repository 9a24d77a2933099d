package mlx5

// KeyChange is what follows the control segment of a user-mode memory
// registration (UMR): a WQE that rewrites the memory key in Ctrl.Imm, in order with
// the other work of its queue and with no system call. It is struct
// mlx5_wqe_umr_ctrl_seg, a key context, a list of what lies behind the key, and a BSF.
type KeyChange struct {
	Flags   UMRFlags
	Mask    KeyMask // the fields of Context that count
	Context KeyContext

	// List is new entries for the key's translation table; a Len of 0 leaves the table
	// as it is. They are Inline, or else at Addr. Only the key knows whether they are for
	// DecodeMTTs or for KLMList. They are padded with zeros to a multiple of BlockSize.
	List   Data
	Offset uint64 // in bytes, of the first of them in the table; it needs UMROffset

	BSF []byte // for BSF.Decode, if there is one
}

// UMRFlags is the first byte of a UMR's own control segment.
type UMRFlags uint8

// The flags.
const (
	UMRCheckQPN   UMRFlags = 1 << 3 // fail if the key is tied to another QP
	UMROffset     UMRFlags = 1 << 4
	UMRCheckFree  UMRFlags = 1 << 5 // fail unless the key is free; Linux calls this CHECK_NOT_FREE
	UMRCheckInUse UMRFlags = 1 << 6 // fail if it is free
	UMRInline     UMRFlags = 1 << 7 // the list is in the WQE
)

// KeyMask is a set of the fields of a KeyContext.
type KeyMask uint64

// The fields.
const (
	KeyLen              KeyMask = 1 << 0 // and Length64
	KeyPageSize         KeyMask = 1 << 1
	KeyStart            KeyMask = 1 << 6
	KeyPD               KeyMask = 1 << 7
	KeyRemoteInvalidate KeyMask = 1 << 8
	KeySignatureErrors  KeyMask = 1 << 9
	KeySignatures       KeyMask = 1 << 12
	KeyTag              KeyMask = 1 << 13
	KeyQPN              KeyMask = 1 << 14
	KeyLocalRead        KeyMask = 1 << 17
	KeyLocalWrite       KeyMask = 1 << 18
	KeyRemoteRead       KeyMask = 1 << 19
	KeyRemoteWrite      KeyMask = 1 << 20
	KeyAtomic           KeyMask = 1 << 21
	KeyFree             KeyMask = 1 << 29
)

// Access returns the rights that m changes.
func (m KeyMask) Access() UMRAccess {
	const shift = 15 // from KeyLocalRead to UMRLocalRead; the others follow in the same order
	return UMRAccess(m>>shift) & umrRights
}

// UMRAccess is the access_flags byte of a memory key context.
type UMRAccess uint8

// The rights of a memory key.
const (
	UMRLocalRead UMRAccess = 1 << (iota + 2)
	UMRLocalWrite
	UMRRemoteRead
	UMRRemoteWrite
	UMRAtomic

	umrRights = UMRLocalRead | UMRLocalWrite | UMRRemoteRead | UMRRemoteWrite | UMRAtomic
)

// AnyQP is the QPN of a key that is tied to no QP.
const AnyQP = mask24

// KeyContext is struct mlx5_wqe_mkey_context_seg: the attributes of a memory key.
type KeyContext struct {
	Start uint64 // the address by which users of the key name its first byte
	Len   uint64
	QPN   uint32 // the one QP that may use the key, or AnyQP
	PD    uint32

	Free             bool  // the key is invalid
	Tag              uint8 // the key's low byte
	Access           UMRAccess
	LogPageSize      uint8
	Length64         bool  // the key covers all addresses
	RemoteInvalidate bool  // a SEND with invalidate may free it
	Signatures       bool  // its BSF applies
	SignatureErrors  uint8 // how many the driver has seen, modulo 2
}

// Offsets in struct mlx5_wqe_umr_ctrl_seg. An octoword is SegmentSize bytes.
const (
	umrFlags             = 0
	umrKLMOctowords      = 4
	umrTranslationOffset = 6 // with UMROffset
	umrBSFOctowords      = 6 // without
	umrMKeyMask          = 8
	umrOffsetHigh        = 16
	umrCtrlSize          = 48
)

// Offsets and bits in struct mlx5_wqe_mkey_context_seg.
const (
	mkeyStatus      = 0
	mkeyAccessFlags = 2
	mkeyQPNMKey     = 4
	mkeyFlagsPD     = 12
	mkeyStartAddr   = 16
	mkeyLen         = 24
	mkeyLogPageSize = 59
	mkeySize        = 64

	mkeyFree uint8 = 1 << 6

	// In the top byte of flags_pd.
	mkeyLength64    uint8 = 1 << 7
	mkeyBSFEnable   uint8 = 1 << 6
	mkeySigErrShift       = 2
	mkeyRemoteInval uint8 = 1 << 0
)

func (k *KeyContext) decode(b []byte) {
	flags, qpnMKey := b[mkeyFlagsPD], be.Uint32(b[mkeyQPNMKey:])
	*k = KeyContext{
		Free: b[mkeyStatus]&mkeyFree != 0, Access: UMRAccess(b[mkeyAccessFlags]) & umrRights,
		QPN: qpnMKey >> 8, Tag: uint8(qpnMKey), PD: get24(b[mkeyFlagsPD:]),
		Length64: flags&mkeyLength64 != 0, Signatures: flags&mkeyBSFEnable != 0,
		SignatureErrors: flags >> mkeySigErrShift & 1, RemoteInvalidate: flags&mkeyRemoteInval != 0,
		Start: be.Uint64(b[mkeyStartAddr:]), Len: be.Uint64(b[mkeyLen:]), LogPageSize: b[mkeyLogPageSize] & 0x3f,
	}
}

func (k *KeyContext) append(b []byte) []byte {
	b, mkey := extend(b, mkeySize)
	mkey[mkeyStatus], mkey[mkeyAccessFlags] = bitIf(k.Free, mkeyFree), byte(k.Access)
	be.PutUint32(mkey[mkeyQPNMKey:], k.QPN<<8|uint32(k.Tag))
	flags := bitIf(k.Length64, mkeyLength64) | bitIf(k.Signatures, mkeyBSFEnable) |
		k.SignatureErrors&1<<mkeySigErrShift | bitIf(k.RemoteInvalidate, mkeyRemoteInval)
	put24(mkey[mkeyFlagsPD:], flags, k.PD)
	be.PutUint64(mkey[mkeyStartAddr:], k.Start)
	be.PutUint64(mkey[mkeyLen:], k.Len)
	mkey[mkeyLogPageSize] = k.LogPageSize
	return b
}

func (c *KeyChange) isZero() bool { return c.Mask == 0 && c.List.Len == 0 && len(c.BSF) == 0 }

func (w *SendWQE) decodeUMR(r *cursor) error {
	c := &w.Change
	*c, w.UMR = KeyChange{}, UMR{}
	ctrl, mkey := r.take(umrCtrlSize), r.take(mkeySize)
	if mkey == nil {
		return r.tooSmall("UMR control and key context")
	}
	c.Flags, c.Mask = UMRFlags(ctrl[umrFlags]), KeyMask(be.Uint64(ctrl[umrMKeyMask:]))
	c.Context.decode(mkey)
	listLen, bsfLen := int(be.Uint16(ctrl[umrKLMOctowords:]))*SegmentSize, 0
	if c.Flags&UMROffset != 0 {
		octowords := uint64(be.Uint32(ctrl[umrOffsetHigh:]))<<16 | uint64(be.Uint16(ctrl[umrTranslationOffset:]))
		c.Offset = octowords * SegmentSize
	} else {
		bsfLen = int(be.Uint16(ctrl[umrBSFOctowords:])) * SegmentSize
	}
	afterContext := r.rest
	if err := c.decodeList(r, listLen, bsfLen); err != nil {
		return err
	}
	if err := w.UMR.from(c, afterContext); err != nil {
		return err
	}
	if c.isZero() && w.UMR.isZero() {
		return fieldError("mkey_mask", "is 0 and there is no list, so the UMR changes nothing")
	}
	return nil
}

func (c *KeyChange) decodeList(r *cursor, listLen, bsfLen int) error {
	if c.Flags&UMRInline == 0 {
		return c.decodePointer(r, listLen, bsfLen)
	}
	if listLen == BlockSize && bsfLen == 0 && len(r.rest) > 0 {
		listLen = min(listLen, len(r.rest)) // ds need not count the padding of a short list
	}
	if listLen > len(r.rest) {
		return r.tooSmall("KLM")
	}
	if listLen > 0 {
		c.List = Data{Len: uint32(listLen), Inline: r.take(listLen)}
	}
	if bsfLen > len(r.rest) {
		return r.tooSmall("BSF")
	}
	if bsfLen > 0 {
		c.BSF = r.take(bsfLen)
	}
	return nil
}

func (c *KeyChange) decodePointer(r *cursor, listLen, bsfLen int) error {
	switch {
	case bsfLen > 0:
		return fieldError("flags", "%#02x: a BSF that is not inline is not supported", uint8(c.Flags))
	case listLen == 0:
		return nil
	case len(r.rest) == 0:
		return r.tooSmall("data")
	}
	c.List.decodePointer(r.take(SegmentSize))
	if c.List.Len < uint32(listLen) || c.List.Len > twoGiB {
		return fieldError("byte_count", "of the pointer is %d, but klm_octowords says %d bytes", c.List.Len, listLen)
	}
	c.List.Len = uint32(listLen)
	return nil
}

func (w *SendWQE) appendUMR(b []byte) []byte {
	if w.UMR.isZero() && !w.Change.isZero() {
		return w.Change.append(b)
	}
	return w.UMR.append(b)
}

func (c *KeyChange) append(b []byte) []byte {
	listLen := int(c.List.Len)
	if c.Flags&UMRInline != 0 {
		listLen = len(c.List.Inline)
	}
	b, ctrl := extend(b, umrCtrlSize)
	ctrl[umrFlags] = byte(c.Flags)
	be.PutUint16(ctrl[umrKLMOctowords:], uint16(listLen/SegmentSize))
	if c.Flags&UMROffset != 0 {
		be.PutUint16(ctrl[umrTranslationOffset:], uint16(c.Offset/SegmentSize))
		be.PutUint32(ctrl[umrOffsetHigh:], uint32(c.Offset/SegmentSize>>16))
	} else {
		be.PutUint16(ctrl[umrBSFOctowords:], uint16(len(c.BSF)/SegmentSize))
	}
	be.PutUint64(ctrl[umrMKeyMask:], uint64(c.Mask))
	b = c.Context.append(b)
	if c.Flags&UMRInline == 0 && listLen > 0 {
		return c.List.append(b)
	}
	return append(append(b, c.List.Inline...), c.BSF...)
}
