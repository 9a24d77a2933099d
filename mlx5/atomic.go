package mlx5

// The values of Ctrl.OpMod that give the size of a masked atomic's operands.
const (
	OpModAtomic4 = 8
	OpModAtomic8 = 9
)

// AtomicSize returns the size of an atomic's operands, and of the word that it changes.
func (c *Ctrl) AtomicSize() int {
	if c.Opcode.IsMasked() && c.OpMod == OpModAtomic4 {
		return 4
	}
	return 8
}

// operands lists an atomic's operands in the order of the WQE, which pads them to a whole segment.
func (w *SendWQE) operands() (list [4]*uint64, n int) {
	switch w.Opcode {
	case OpMaskedCompareSwap:
		return [4]*uint64{&w.SwapAdd, &w.Compare, &w.SwapAddMask, &w.CompareMask}, 4
	case OpMaskedFetchAdd:
		return [4]*uint64{&w.SwapAdd, &w.SwapAddMask}, 2
	}
	return [4]*uint64{&w.SwapAdd, &w.Compare}, 2
}

func (w *SendWQE) decodeAtomic(r *cursor) error {
	if w.Opcode.IsMasked() && w.OpMod != OpModAtomic4 && w.OpMod != OpModAtomic8 {
		return fieldError("opmod", "is %d, but a masked atomic needs %d for 4 bytes or %d for 8",
			w.OpMod, OpModAtomic4, OpModAtomic8)
	}
	operands, n := w.operands()
	size := w.AtomicSize()
	b := r.take(roundUp(n*size, SegmentSize))
	if b == nil {
		return r.tooSmall("atomic")
	}
	w.Compare, w.SwapAddMask, w.CompareMask = 0, 0, 0
	for i, operand := range operands[:n] {
		if size == 4 {
			*operand = uint64(be.Uint32(b[i*size:]))
		} else {
			*operand = be.Uint64(b[i*size:])
		}
	}
	if len(r.rest) == 0 {
		return r.tooSmall("data")
	}
	return nil
}

func (w *SendWQE) appendAtomic(b []byte) []byte {
	operands, n := w.operands()
	size := w.AtomicSize()
	b, segments := extend(b, roundUp(n*size, SegmentSize))
	for i, operand := range operands[:n] {
		if size == 4 {
			be.PutUint32(segments[i*size:], uint32(*operand))
		} else {
			be.PutUint64(segments[i*size:], *operand)
		}
	}
	return b
}
