package roce

import (
	"errors"
	"slices"
)

// The ways in which decoding fails.
var (
	ErrNotRoCE   = errors.New("roce: not an unfragmented UDP datagram for port 4791")
	ErrTruncated = errors.New("roce: packet is shorter than its IP header says")
	ErrLength    = errors.New("roce: length does not fit the headers")
	ErrOpcode    = errors.New("roce: unknown opcode")
)

// Packet is a whole RoCEv2 packet.
type Packet struct {
	Route
	Transport
}

// Transport is the part of a packet between the UDP header and the ICRC. Of
// the extended headers, only those that the opcode calls for have a meaning.
type Transport struct {
	BTH
	DETH           DETH
	SRQ            uint32 // the XRCETH: the shared receive queue that takes the message
	RETH           RETH
	AtomicETH      AtomicETH
	AETH           AETH
	Original       uint64 // the AtomicAckETH: the word as it was before the atomic
	Imm            uint32
	InvalidateRKey uint32 // the invalidate extended header (IETH)
	Payload        []byte // without padding

	DC      DCETH      // in every packet of the DC service
	Connect ConnectETH // in a Connect, and in the ACK that accepts it
	Masks   MaskETH    // in a masked atomic
}

// Decode reads the IP datagram b, which Payload then points into. It does not
// check the ICRC: see Verify.
func (p *Packet) Decode(b []byte) error {
	transport, err := p.Route.Decode(b)
	if err != nil {
		return err
	}
	return p.Transport.Decode(transport)
}

// Append appends p as an IP datagram, padded and sealed.
func (p *Packet) Append(b []byte) []byte {
	start := len(b)
	b, payload := p.Layout(b, len(p.Payload))
	copy(payload, p.Payload)
	Seal(b[start:])
	return b
}

// Layout appends p with room for n bytes in place of its Payload, and returns
// that room too. The caller fills it and then calls Seal. This lets data be
// read straight into many packets at once.
func (p *Packet) Layout(b []byte, n int) (out, payload []byte) {
	pad := -n & 3
	b = p.Route.Append(b, p.headersLen()+n+pad+ICRCLen)
	b = p.AppendHeaders(b, n)
	start, end := len(b), len(b)+n
	b = slices.Grow(b, n+pad+ICRCLen)[:end+pad+ICRCLen]
	clear(b[end:])
	return b, b[start:end:end]
}

func (t *Transport) headersLen() int {
	if t.accepts() {
		return int(opcodes[t.Opcode].headersLen) + acceptETHLen
	}
	return int(opcodes[t.Opcode].headersLen)
}

// Decode reads a UDP payload, which ends with the ICRC.
func (t *Transport) Decode(b []byte) error {
	rest, pad, err := t.DecodeHeaders(b)
	if err != nil {
		return err
	}
	n := len(rest) - pad - ICRCLen
	if n < 0 || len(b)%4 != 0 {
		return ErrLength
	}
	t.Payload = rest[:n:n]
	return nil
}

// DecodeHeaders reads the BTH and the extended headers alone, for a packet
// that may have been cut short. It returns what follows them and the pad count.
// After ErrOpcode the BTH is valid.
func (t *Transport) DecodeHeaders(b []byte) (rest []byte, pad int, err error) {
	if len(b) < bthLen {
		return nil, 0, ErrLength
	}
	*t = Transport{}
	pad = t.decode(b)
	info := opcodes[t.Opcode]
	switch n := int(info.headersLen); {
	case n == 0:
		return nil, 0, ErrOpcode
	case len(b) < n:
		return nil, 0, ErrLength
	}

	b = b[bthLen:]
	if info.service == DC {
		b = t.decodeDC(b)
	}
	has := info.headers
	if has&HasDETH != 0 {
		b = t.DETH.decode(b)
	}
	if has&HasXRCETH != 0 {
		t.SRQ, b = get24(b), b[xrcethLen:]
	}
	if has&HasRETH != 0 {
		b = t.RETH.decode(b)
	}
	if has&HasAtomicETH != 0 {
		b = t.AtomicETH.decode(b)
		if info.operation.IsMasked() {
			b = t.Masks.decode(b)
		}
	}
	if has&HasAETH != 0 {
		b = t.AETH.decode(b)
		if t.answersConnect() {
			b = t.Connect.decodeAccept(b)
		}
	}
	if has&HasAtomicAckETH != 0 {
		t.Original, b = be.Uint64(b), b[atomicAckLen:]
	}
	if has&HasImm != 0 {
		t.Imm, b = be.Uint32(b), b[immLen:]
	}
	if has&HasIETH != 0 {
		t.InvalidateRKey, b = be.Uint32(b), b[iethLen:]
	}
	return b, pad, nil
}

// AppendHeaders appends the BTH and the extended headers for a payload of n
// bytes. The opcode must be Valid.
func (t *Transport) AppendHeaders(b []byte, n int) []byte {
	b = t.append(b, -n&3)
	info := opcodes[t.Opcode]
	if info.service == DC {
		b = t.appendDC(b)
	}
	has := info.headers
	if has&HasDETH != 0 {
		b = t.DETH.append(b)
	}
	if has&HasXRCETH != 0 {
		b = append24(b, 0, t.SRQ)
	}
	if has&HasRETH != 0 {
		b = t.RETH.append(b)
	}
	if has&HasAtomicETH != 0 {
		b = t.AtomicETH.append(b)
		if info.operation.IsMasked() {
			b = t.Masks.append(b)
		}
	}
	if has&HasAETH != 0 {
		b = t.AETH.append(b)
		if t.accepts() {
			b = appendAccept(b)
		}
	}
	if has&HasAtomicAckETH != 0 {
		b = be.AppendUint64(b, t.Original)
	}
	if has&HasImm != 0 {
		b = be.AppendUint32(b, t.Imm)
	}
	if has&HasIETH != 0 {
		b = be.AppendUint32(b, t.InvalidateRKey)
	}
	return b
}
