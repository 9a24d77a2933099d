package roce

import (
	"encoding/binary"
	"hash/crc32"
)

// ICRCLen is the size of the invariant CRC that ends every packet.
const ICRCLen = 4

var le = binary.LittleEndian

// The ICRC is Ethernet's CRC-32 over eight bytes of ones, which stand for
// InfiniBand's local route header, and then the IP datagram with ones in every
// field that a router may change. These are those fields, from the IP header to
// the BTH's congestion byte.
var (
	variant4 = [shortestBulk]byte{
		ipv4TOS: 0xff, ipv4TTL: 0xff, ipv4Checksum: 0xff, ipv4Checksum + 1: 0xff,
		ipv4Len + udpChecksum: 0xff, ipv4Len + udpChecksum + 1: 0xff,
		ipv4Len + udpLen + bthCongestion: 0xff,
	}
	variant6 = [shortestBulk]byte{
		0: 0x0f, 1: 0xff, 2: 0xff, 3: 0xff, ipv6HopLimit: 0xff,
		ipv6Len + udpChecksum: 0xff, ipv6Len + udpChecksum + 1: 0xff,
		ipv6Len + udpLen + bthCongestion: 0xff,
	}
	afterLRH = crc32.ChecksumIEEE([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff})
)

const bthCongestion = 4

func variantFields(packet []byte) []byte {
	if len(packet) > 0 && packet[0]>>4 == 4 {
		return variant4[:ipv4Len+udpLen+bthLen]
	}
	return variant6[:ipv6Len+udpLen+bthLen]
}

// ICRC computes the invariant CRC of a packet that Decode accepts, given
// without any bytes past its IP length. The packet's own last four bytes play
// no part.
func ICRC(packet []byte) uint32 {
	crc, b := foldBulk(^afterLRH, packet[:len(packet)-ICRCLen], variantFields(packet))
	for ; len(b) >= 8; b = b[8:] {
		crc = foldWord(crc, le.Uint64(b))
	}
	if len(b) >= 4 {
		crc, b = fold(le.Uint32(b)^crc), b[4:]
	}
	for _, c := range b {
		crc = byZeros[0][byte(crc)^c] ^ crc>>8
	}
	return ^crc
}

// foldPortably continues a CRC over the start of b, with ones where variant has
// them, and over as much more as is quicker in bulk. It returns the rest.
func foldPortably(crc uint32, b, variant []byte) (uint32, []byte) {
	// The headers go through tables because a masked copy would escape to the heap.
	for ; len(variant) >= 8; b, variant = b[8:], variant[8:] {
		crc = foldWord(crc, le.Uint64(b)|le.Uint64(variant))
	}
	if len(variant) > 0 {
		crc, b = fold(crc^(le.Uint32(b)|le.Uint32(variant))), b[4:]
	}
	switch n := len(b) &^ (laneLen - 1); {
	case n < shortestBulk:
		return crc, b
	case accelerated:
		return ^crc32.Update(^crc, crc32.IEEETable, b[:n]), b[n:]
	default:
		return foldByShifts(crc, b[:n]), b[n:]
	}
}

// Processors multiply lanes of 16 bytes, and need four to begin.
const (
	laneLen      = 16
	shortestBulk = 4 * laneLen
)

// foldWord continues a CRC over eight bytes.
func foldWord(crc uint32, word uint64) uint32 {
	t, w := &byZeros, word^uint64(crc)
	return t[7][byte(w)] ^ t[6][byte(w>>8)] ^ (t[5][byte(w>>16)] ^ t[4][byte(w>>24)]) ^
		(t[3][byte(w>>32)] ^ t[2][byte(w>>40)] ^ (t[1][byte(w>>48)] ^ t[0][w>>56]))
}

// fold returns the CRC of four bytes.
func fold(word uint32) uint32 {
	t := &byZeros
	return t[3][byte(word)] ^ t[2][byte(word>>8)] ^ (t[1][byte(word>>16)] ^ t[0][word>>24])
}

// byZeros[n][b] is the CRC of byte b followed by n zeros.
var byZeros = func() (t [8]crc32.Table) {
	t[0] = *crc32.IEEETable
	for n := 1; n < len(t); n++ {
		for b, crc := range t[n-1] {
			t[n][b] = t[0][byte(crc)] ^ crc>>8
		}
	}
	return t
}()

// Seal writes a packet's ICRC into its last four bytes.
func Seal(packet []byte) { le.PutUint32(packet[len(packet)-ICRCLen:], ICRC(packet)) }

// Verify reports whether a packet ends with its ICRC. It accepts any bytes.
func Verify(packet []byte) bool {
	return len(packet) >= len(variantFields(packet))+ICRCLen &&
		le.Uint32(packet[len(packet)-ICRCLen:]) == ICRC(packet)
}
