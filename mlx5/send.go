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
	Dynamic                 // a DC initiator: an address vector with the target's key comes first
	Ethernet                // an Ethernet send queue: offloads and inline headers come first
)

// SendWQE is a send queue entry. Only the fields that its opcode and layout
// call for have a meaning.
type SendWQE struct {
	Ctrl
	AV         AV
	SRQ        uint32
	Ethernet   EthernetSegment
	RemoteAddr uint64
	RKey       uint32

	SwapAdd uint64
	Compare uint64
	// A masked compare-and-swap compares the bits of CompareMask, and replaces those of
	// SwapAddMask. In a masked fetch-and-add, no carry leaves a bit of SwapAddMask.
	SwapAddMask, CompareMask uint64

	// Change is all that an OpUMR WQE says. UMR says the same in a memory window's
	// terms, and is zero if the WQE could not be for one. Append uses Change only if UMR is zero.
	Change KeyChange
	UMR    UMR

	PSV    SetPSV
	Memcpy Memcpy
	Data   []Data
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
	case !w.Opcode.Valid() || w.Opcode == OpLSO && layout != Ethernet:
		name := cmp.Or(opcodes[w.Opcode].name, fmt.Sprintf("%#02x", uint8(w.Opcode)))
		return fieldError("opcode", "%s is not supported", name)
	case size > len(b):
		return fieldError("ds", "is %d (%d bytes), but only %d bytes are there", w.Size, size, len(b))
	default:
		b = b[SegmentSize:size]
	}

	r := cursor{&w.Ctrl, b}
	if w.hasTransport(layout) {
		if err := w.decodeTransport(&r, layout); err != nil {
			return err
		}
	}
	if w.Opcode.has(hasRemote) {
		raddr := r.take(SegmentSize)
		if raddr == nil {
			return r.tooSmall("remote address")
		}
		w.RemoteAddr, w.RKey = be.Uint64(raddr), be.Uint32(raddr[raddrRKey:])
	}
	if w.Opcode.has(hasAtomic) {
		if err := w.decodeAtomic(&r); err != nil {
			return err
		}
	}
	switch {
	case w.Opcode.has(hasData):
		return w.decodeData(&r)
	case w.Opcode.has(hasUMR):
		return w.decodeUMR(&r)
	case w.Opcode.has(hasPSV):
		return w.PSV.decode(&r)
	case w.Opcode.has(hasMemcpy):
		return w.Memcpy.decode(&r)
	}
	return nil
}

const raddrRKey = 8 // in struct mlx5_wqe_raddr_seg

// hasTransport reports whether the layout's own segment follows the control segment.
// A UMR goes nowhere, yet drivers leave room for that segment on an XRC QP.
func (w *SendWQE) hasTransport(layout Layout) bool {
	return layout != Connected && w.Opcode.has(hasTransport) && (w.Opcode != OpUMR || layout <= Extended)
}

func (w *SendWQE) decodeTransport(r *cursor, layout Layout) error {
	switch layout {
	case Datagram, Dynamic:
		return w.AV.decode(r, layout)
	case Ethernet:
		return w.Ethernet.decode(r)
	case Extended:
		b := r.take(SegmentSize)
		if b == nil {
			return r.tooSmall("XRC")
		}
		w.SRQ = get24(b)
	}
	return nil
}

func (w *SendWQE) appendTransport(b []byte, layout Layout) []byte {
	switch layout {
	case Datagram, Dynamic:
		return w.AV.append(b, layout)
	case Ethernet:
		return w.Ethernet.append(b)
	case Extended:
		return appendZeros(be.AppendUint32(b, w.SRQ&mask24), SegmentSize-4)
	}
	return b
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
			return fieldError("byte_count", "of data segment %d has MLX5_INLINE_SEG, but %v cannot carry inline data",
				len(w.Data), w.Opcode)
		case int(count) > room:
			return fieldError("byte_count", "of data segment %d is %d inline bytes, but ds %d leaves room for %d",
				len(w.Data), count, w.Size, room)
		}
		w.Data = append(w.Data, Data{Len: count, Inline: r.take(InlineSize(int(count)))[inlineHeader:][:count]})
	}
	return nil
}

// Append appends the WQE, without padding it to a block, and sets w.Size.
func (w *SendWQE) Append(b []byte, layout Layout) []byte {
	start := len(b)
	b = appendZeros(b, SegmentSize)
	if w.hasTransport(layout) {
		b = w.appendTransport(b, layout)
	}
	if w.Opcode.has(hasRemote) {
		b = appendZeros(be.AppendUint32(be.AppendUint64(b, w.RemoteAddr), w.RKey), 4)
	}
	if w.Opcode.has(hasAtomic) {
		b = w.appendAtomic(b)
	}
	switch {
	case w.Opcode.has(hasData):
		for i := range w.Data {
			b = w.Data[i].append(b)
		}
	case w.Opcode.has(hasUMR):
		b = w.appendUMR(b)
	case w.Opcode.has(hasPSV):
		b = w.PSV.append(b)
	case w.Opcode.has(hasMemcpy):
		b = w.Memcpy.append(b)
	}
	w.Size = uint8((len(b) - start) / SegmentSize)
	w.put(b[start:])
	return b
}
