package mlx5

// DecodeRecv appends to list the segments of a receive WQE. For an SRQ, b
// starts after the link. An error is a *FieldError.
func DecodeRecv(list []Data, b []byte) ([]Data, error) {
	for ; len(b) >= SegmentSize && be.Uint32(b[dataLKey:]) != InvalidLKey; b = b[SegmentSize:] {
		if be.Uint32(b)&inlineBit != 0 {
			return list, fieldError("byte_count",
				"of data segment %d has MLX5_INLINE_SEG, which a receive cannot have", len(list))
		}
		list = appendPointer(list, b)
	}
	return list, nil
}

// PutRecv fills b, which has room for list, with a receive WQE.
func PutRecv(b []byte, list []Data) {
	out := b[:0]
	for i := range list {
		out = list[i].append(out)
	}
	if len(out) < len(b) {
		(&Data{LKey: InvalidLKey}).append(out)
	}
}

// SRQLinkSize is the size of struct mlx5_wqe_srq_next_seg, with which each
// entry of an SRQ starts: its free entries form a list.
const SRQLinkSize = 16

const srqNextWQEIndex = 2

// SRQLink returns the index of the entry that the card takes after this one.
func SRQLink(entry []byte) uint16 { return be.Uint16(entry[srqNextWQEIndex:]) }

// PutSRQLink sets what SRQLink returns.
func PutSRQLink(entry []byte, next uint16) { be.PutUint16(entry[srqNextWQEIndex:], next) }
