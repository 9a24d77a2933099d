package tap

import (
	"hash/crc32"
	"math/bits"
	"sync"

	"github.com/rxed/rxed/roce"
)

// The invariant CRC (ICRC) that ends each RoCE packet covers the IPv4
// identification field (ID) and the UDP source port. A UDP socket lets the
// sender choose neither, and hides the ID from the receiver. But a CRC is
// linear: flipping bits of a packet changes it by an amount that depends only
// on those bits and on their distance from the end, namely their product with
// a power of x, modulo the CRC's polynomial. Multiplying corrects an ICRC
// without reading the payload or hiding damage to it, and dividing finds the ID.

// maxPacket bounds what a UDP link carries. The largest RoCEv2 packet fits.
const maxPacket = 4096 + roce.MaxDCOverhead

// A poly is a polynomial over GF(2) modulo that of CRC-32. As in the CRC's
// register, the top bit is the constant term.
type poly uint32

const polyOne poly = 1 << 31

// shifts returns x^8n and its inverse, for every distance of n bytes.
var shifts = sync.OnceValue(func() *shiftTable {
	t := new(shiftTable)
	forward, back := polyOne, polyOne
	for n := range t.forward {
		t.forward[n], t.back[n] = forward, back
		forward = forward.timesX8()
		for range 8 {
			back = back.overX()
		}
	}
	return t
})

type shiftTable struct{ forward, back [maxPacket]poly }

func (p poly) timesX8() poly { return poly(crc32.IEEETable[byte(p)]) ^ p>>8 }

func (p poly) overX() poly {
	if p&polyOne != 0 {
		return (p^crc32.IEEE)<<1 | 1
	}
	return p << 1
}

func (p poly) times(q poly) poly {
	// Integer products of every fourth bit leave room for their carries.
	const every4th = 0x1111111111111111
	var product uint64
	for i := range 4 {
		a := uint64(p) & (every4th << i)
		for j := range 4 {
			product ^= a * (uint64(q) & (every4th << j)) & (every4th << ((i + j) & 3))
		}
	}
	product <<= 1
	return poly(product>>32) ^ poly(product).timesX8().timesX8().timesX8().timesX8()
}

// flip returns what flipping the given bits of a 16-bit field does to the ICRC.
func (t *shiftTable) flip(pkt []byte, offset int, flipped uint16) uint32 {
	if flipped == 0 {
		return 0
	}
	return uint32(poly(bits.ReverseBytes16(flipped)).times(t.forward[len(pkt)-roce.ICRCLen-offset]))
}

func trailer(pkt []byte) uint32 { return le.Uint32(pkt[len(pkt)-roce.ICRCLen:]) }

// wireICRC returns the ICRC that pkt, whose route is r, needs once it has the
// given IPv4 ID and roce.Port as its source port. A wrong ICRC stays as wrong.
func (t *shiftTable) wireICRC(pkt []byte, r *roce.Route, id uint16) uint32 {
	icrc := trailer(pkt) ^ t.flip(pkt, r.Len()-udpLen, r.SrcPort^roce.Port)
	if r.Dst.Is4() {
		icrc ^= t.flip(pkt, ipv4ID, r.ID^id)
		if r.MayFragment {
			icrc ^= t.flip(pkt, ipv4Flags, ipv4DontFragment)
		}
	}
	return icrc
}

// findID returns the ID with which an IPv4 packet would pass its ICRC. For all
// but one damaged packet in 65,536 there is none.
func (t *shiftTable) findID(pkt []byte) (id uint16, ok bool) {
	const bthLen = 12
	if len(pkt) < ipv4Len+udpLen+bthLen+roce.ICRCLen || len(pkt) > maxPacket {
		return 0, false
	}
	flipped := poly(roce.ICRC(pkt) ^ trailer(pkt)).times(t.back[len(pkt)-roce.ICRCLen-ipv4ID])
	if flipped>>16 != 0 {
		return 0, false
	}
	return be.Uint16(pkt[ipv4ID:]) ^ bits.ReverseBytes16(uint16(flipped)), true
}
