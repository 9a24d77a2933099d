package mlx4

import (
	"encoding/binary"
	"fmt"
)

// Layout is the kind of QP that a send WQE is for. The WQE itself does not say.
type Layout uint8

// The layouts.
const (
	Connected Layout = iota // RC, UC and XRC
	Datagram                // UD: an address vector comes first
)

// SendWQE is a send queue entry. Only the fields that its opcode and layout
// call for have a meaning.
type SendWQE struct {
	Ctrl
	AV         AV
	RemoteAddr uint64
	RKey       uint32 // or the key of an OpLocalInvalidate
	SwapAdd    uint64
	Compare    uint64
	Bind       Bind
	Data       []Data
}

// AV is struct mlx4_wqe_datagram_seg: where a datagram goes.
type AV struct {
	PortPD            uint32
	_                 uint8
	GSLID             uint8
	DLID              uint16
	_                 uint8
	GIDIndex          uint8
	StaticRate        uint8
	HopLimit          uint8
	SLTClassFlowLabel uint32
	GID               [16]byte
	DestQP            uint32
	QKey              uint32
	VLAN              uint16
	MAC               [6]byte
}

// Bind is struct mlx4_wqe_bind_seg.
type Bind struct {
	Flags1, Flags2 uint32 // the rights, and the kind of window
	NewRKey, LKey  uint32
	Addr, Len      uint64
}

// Data is struct mlx4_wqe_data_seg or, if Inline is not nil, one link of an
// inline chain.
type Data struct {
	Len    uint32
	LKey   uint32
	Addr   uint64
	Inline []byte
}

const (
	inlineBit    = 1 << 31
	inlineHeader = 4

	// Offsets in struct mlx4_wqe_data_seg, after byte_count.
	dataLKey = 4
	dataAddr = 8
)

// fixedPart lists the values that lie between the control segment and the data.
func (w *SendWQE) fixedPart(layout Layout) []any {
	switch op := w.Opcode; {
	case op == OpNop:
		return nil
	case layout == Datagram:
		return []any{&w.AV}
	case op.IsAtomic():
		return []any{&w.RemoteAddr, &w.RKey, new(uint32), &w.SwapAdd, &w.Compare}
	case op.HasRemote():
		return []any{&w.RemoteAddr, &w.RKey, new(uint32)}
	case op == OpBind:
		return []any{&w.Bind}
	case op == OpLocalInvalidate:
		return []any{new(uint64), &w.RKey, new([20]byte)}
	}
	return nil
}

// Decode reads the WQE at the start of b. Data gets one element for each
// segment, and inline data points into b. An error names the field at fault,
// and leaves those before it valid.
func (w *SendWQE) Decode(b []byte, layout Layout) error {
	*w = SendWQE{}
	if len(b) < SegmentSize {
		return fmt.Errorf("ctrl needs %d bytes, and there are %d", SegmentSize, len(b))
	}
	w.decode(b)
	size := int(w.Size) * SegmentSize
	switch {
	case size == 0:
		return fmt.Errorf("fence_size is %#02x: a WQE's size counts its own control segment", b[ctrlFenceSize])
	case !w.Opcode.Valid():
		return fmt.Errorf("opcode %v is not supported", w.Opcode)
	case size > len(b):
		return fmt.Errorf("fence_size gives %d bytes, but only %d are there", size, len(b))
	case w.Opcode == OpNop:
		return nil
	}
	at := SegmentSize
	for _, v := range w.fixedPart(layout) {
		n, err := binary.Decode(b[at:size], be, v)
		if err != nil {
			return fmt.Errorf("fence_size gives %d bytes, too few for the segments of %v", size, w.Opcode)
		}
		at += n
	}
	return w.decodeData(b[:size], at)
}

func (w *SendWQE) decodeData(b []byte, at int) error {
	for at < len(b) {
		count, i := be.Uint32(b[at:]), len(w.Data)
		if count&inlineBit == 0 {
			w.Data = append(w.Data, Data{
				Len: count, LKey: be.Uint32(b[at+dataLKey:]), Addr: be.Uint64(b[at+dataAddr:]),
			})
			at += SegmentSize
			continue
		}
		// An empty inline segment also stands for an SGE of no length.
		start, n := at+inlineHeader, int(count&^inlineBit)
		switch room := LineSize - start%LineSize; {
		case count == Stamp:
			return fmt.Errorf("byte_count of data segment %d is still the stamp %#x: it was never published", i, count)
		case n > 0 && w.Opcode.fetches():
			return fmt.Errorf("byte_count of data segment %d has MLX4_INLINE_SEG, but %v cannot carry inline data",
				i, w.Opcode)
		case n > room:
			return fmt.Errorf("byte_count of data segment %d is %d inline bytes, "+
				"which cross a %d-byte line: only %d fit before it", i, n, LineSize, room)
		case start+n > len(b):
			return fmt.Errorf("byte_count of data segment %d is %d inline bytes, but fence_size leaves room for %d",
				i, n, len(b)-start)
		}
		w.Data = append(w.Data, Data{Len: uint32(n), Inline: b[start : start+n]})
		at = start + n + -(start+n)&(SegmentSize-1)
	}
	return nil
}

// Append appends the WQE and sets w.Size. It cuts inline data into a chain. If
// the WQE would exceed MaxSendWQE, Append fails and leaves b as it was.
func (w *SendWQE) Append(b []byte, layout Layout) ([]byte, error) {
	wqe := make([]byte, SegmentSize)
	for _, v := range w.fixedPart(layout) {
		wqe, _ = binary.Append(wqe, be, v)
	}
	for _, d := range w.Data {
		wqe = d.append(wqe)
	}
	if len(wqe) > MaxSendWQE {
		return b, fmt.Errorf("mlx4: a WQE of %d bytes is past the limit of %d", len(wqe), MaxSendWQE)
	}
	w.Size = uint8(len(wqe) / SegmentSize)
	w.put(wqe)
	return append(b, wqe...), nil
}

// append adds d to a WQE that starts at wqe[0].
func (d *Data) append(wqe []byte) []byte {
	if len(d.Inline) == 0 {
		count := d.Len
		if count == 0 {
			count = inlineBit // the card would read 0 as 2 GiB
		}
		return be.AppendUint64(be.AppendUint32(be.AppendUint32(wqe, count), d.LKey), d.Addr)
	}
	for rest := d.Inline; len(rest) > 0; {
		n := min(len(rest), LineSize-inlineHeader-len(wqe)%LineSize)
		wqe, rest = append(be.AppendUint32(wqe, inlineBit|uint32(n)), rest[:n]...), rest[n:]
	}
	return append(wqe, make([]byte, -len(wqe)&(SegmentSize-1))...)
}
