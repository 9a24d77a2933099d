package mlx5

import (
	"cmp"
	"fmt"
)

// Layout is the kind of QP that a send WQE is for. The WQE itself does not say,
// yet it decides what follows the control segment.
type Layout uint8

// The layouts.
const (
	Connected Layout = iota // RC and UC
	Datagram                // UD: an address vector comes first
	Extended                // XRC: the remote SRQ's number comes first
)

// SendWQE is a send queue entry. Only the fields that its opcode and layout
// call for have a meaning.
type SendWQE struct {
	Ctrl
	AV         AV
	SRQ        uint32
	RemoteAddr uint64
	RKey       uint32
	SwapAdd    uint64
	Compare    uint64
	UMR        UMR
	Data       []Data
}

// A FieldError says which field makes a WQE impossible to execute.
type FieldError struct {
	Field   string // as mlx5dv.h names it
	Problem string
}

func (e *FieldError) Error() string { return e.Field + " " + e.Problem }

func fieldError(field, format string, args ...any) error {
	return &FieldError{field, fmt.Sprintf(format, args...)}
}

// cursor walks the segments of one WQE.
type cursor struct {
	ctrl *Ctrl
	rest []byte
}

// take returns the next n bytes, or nil from then on if there are too few.
func (r *cursor) take(n int) (b []byte) {
	if len(r.rest) < n {
		r.rest = nil
		return nil
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
}

func (r *cursor) tooSmall(segment string) error {
	return fieldError("ds", "is %d, too small for the %s segment of %v", r.ctrl.Size, segment, r.ctrl.Opcode)
}

// Decode reads the WQE at the start of b, reusing w.Data. Inline data points
// into b. An error is a *FieldError, and leaves the fields before it valid.
func (w *SendWQE) Decode(b []byte, layout Layout) error {
	w.Data = w.Data[:0]
	if len(b) < SegmentSize {
		return fieldError("ctrl", "needs %d bytes, and there are %d", SegmentSize, len(b))
	}
	w.Ctrl.Decode(b)
	switch size := int(w.Size) * SegmentSize; {
	case size == 0:
		return fieldError("ds", "is 0: a WQE's size counts its own control segment")
	case size > MaxSendWQE:
		return fieldError("ds", "is %d, past the limit of %d (%d bytes)", w.Size, MaxSendWQE/SegmentSize, MaxSendWQE)
	case !w.Opcode.Valid():
		return fieldError("opcode", "%s is not supported", cmp.Or(opcodes[w.Opcode].name, fmt.Sprintf("%#02x", uint8(w.Opcode))))
	case size > len(b):
		return fieldError("ds", "is %d (%d bytes), but only %d bytes are there", w.Size, size, len(b))
	default:
		b = b[SegmentSize:size]
	}

	r := cursor{&w.Ctrl, b}
	if w.Opcode.has(hasTransport) {
		if err := w.decodeTransport(&r, layout); err != nil {
			return err
		}
	}
	if w.Opcode.has(hasRemote) {
		if b = r.take(SegmentSize); b == nil {
			return r.tooSmall("remote address")
		}
		w.RemoteAddr, w.RKey = be.Uint64(b), be.Uint32(b[8:])
	}
	if w.Opcode.has(hasAtomic) {
		if b = r.take(SegmentSize); b == nil {
			return r.tooSmall("atomic")
		}
		w.SwapAdd, w.Compare = be.Uint64(b), be.Uint64(b[8:])
		if len(r.rest) == 0 {
			return r.tooSmall("data")
		}
	}
	switch {
	case w.Opcode.has(hasUMR):
		return w.UMR.decode(&r)
	case w.Opcode.has(hasData):
		return w.decodeData(&r)
	}
	return nil
}

func (w *SendWQE) decodeTransport(r *cursor, layout Layout) error {
	switch layout {
	case Datagram:
		if len(r.rest) > 0 && r.rest[8]&avExtended == 0 {
			return fieldError("dqp_dct", "lacks MLX5_EXTENDED_UD_AV: a compact address vector has no GID, which RoCE needs")
		}
		b := r.take(avSize)
		if b == nil {
			return r.tooSmall("datagram")
		}
		w.AV.decode(b)
	case Extended:
		b := r.take(SegmentSize)
		if b == nil {
			return r.tooSmall("XRC")
		}
		w.SRQ = be.Uint32(b) & mask24
	}
	return nil
}

func (w *SendWQE) decodeData(r *cursor) error {
	for len(r.rest) > 0 {
		count := be.Uint32(r.rest)
		if count&inlineBit == 0 {
			w.Data = appendPointer(w.Data, r.take(SegmentSize))
			continue
		}
		count &^= inlineBit
		switch room := len(r.rest) - inlineHeader; {
		case !w.Opcode.has(mayInline):
			return fieldError("byte_count", "of data segment %d has MLX5_INLINE_SEG, but %v cannot carry inline data", len(w.Data), w.Opcode)
		case int(count) > room:
			return fieldError("byte_count", "of data segment %d is %d inline bytes, but ds %d leaves room for %d", len(w.Data), count, w.Size, room)
		}
		w.Data = append(w.Data, Data{Len: count, Inline: r.take(InlineSize(int(count)))[inlineHeader:][:count]})
	}
	return nil
}

// Append appends the WQE, without padding it to a block, and sets w.Size.
func (w *SendWQE) Append(b []byte, layout Layout) []byte {
	start := len(b)
	b = appendZeros(b, SegmentSize)
	switch {
	case !w.Opcode.has(hasTransport):
	case layout == Datagram:
		b = w.AV.append(b)
	case layout == Extended:
		b = appendZeros(append24(b, 0, w.SRQ), SegmentSize-4)
	}
	if w.Opcode.has(hasRemote) {
		b = appendZeros(be.AppendUint32(be.AppendUint64(b, w.RemoteAddr), w.RKey), 4)
	}
	if w.Opcode.has(hasAtomic) {
		b = be.AppendUint64(be.AppendUint64(b, w.SwapAdd), w.Compare)
	}
	if w.Opcode.has(hasUMR) {
		b = w.UMR.append(b)
	}
	if w.Opcode.has(hasData) {
		for i := range w.Data {
			b = w.Data[i].append(b)
		}
	}
	w.Size = uint8((len(b) - start) / SegmentSize)
	w.put(b[start:])
	return b
}
