package mlx5

// OpModMemcpy is the Ctrl.OpMod that makes an OpMMO WQE a copy. Others compress or match patterns.
const OpModMemcpy = 1

// Memcpy is what follows the control segment in struct mlx5_mmo_wqe: a copy
// between two ranges of local memory.
type Memcpy struct {
	Len                        uint32
	SrcKey, DstKey, ScratchKey uint32
	Src, Dst                   uint64
	Scratch                    uint64 // where the card may leave notes of its own
}

func (m *Memcpy) decode(r *cursor) error {
	if r.ctrl.OpMod != OpModMemcpy {
		return fieldError("opmod", "is %d, but only %d, a memcpy, is supported", r.ctrl.OpMod, OpModMemcpy)
	}
	b := r.take(3 * SegmentSize)
	if b == nil {
		return r.tooSmall("source and destination")
	}
	var scratch, src, dst Data
	scratch.decodePointer(b)
	src.decodePointer(b[SegmentSize:])
	dst.decodePointer(b[2*SegmentSize:])
	switch {
	case src.Len > twoGiB || dst.Len > twoGiB:
		return fieldError("byte_count", "has MLX5_INLINE_SEG, but %v cannot carry inline data", OpMMO)
	case dst.Len < src.Len:
		return fieldError("byte_count", "of the destination is %d, less than the source's %d", dst.Len, src.Len)
	}
	*m = Memcpy{src.Len, src.LKey, dst.LKey, scratch.LKey, src.Addr, dst.Addr, scratch.Addr}
	return nil
}

func (m *Memcpy) append(b []byte) []byte {
	b = (&Data{LKey: m.ScratchKey, Addr: m.Scratch}).append(b)
	b = (&Data{Len: m.Len, LKey: m.SrcKey, Addr: m.Src}).append(b)
	return (&Data{Len: m.Len, LKey: m.DstKey, Addr: m.Dst}).append(b)
}
