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
	variant4 = [ipv4Len + udpLen + bthLen]byte{
		ipv4TOS: 0xff, ipv4TTL: 0xff, ipv4Checksum: 0xff, ipv4Checksum + 1: 0xff,
		ipv4Len + udpChecksum: 0xff, ipv4Len + udpChecksum + 1: 0xff,
		ipv4Len + udpLen + bthCongestion: 0xff,
	}
	variant6 = [ipv6Len + udpLen + bthLen]byte{
		0: 0x0f, 1: 0xff, 2: 0xff, 3: 0xff, ipv6HopLimit: 0xff,
		ipv6Len + udpChecksum: 0xff, ipv6Len + udpChecksum + 1: 0xff,
		ipv6Len + udpLen + bthCongestion: 0xff,
	}
	afterLRH = crc32.ChecksumIEEE([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff})
)

const bthCongestion = 4

func variantFields(packet []byte) []byte {
	if len(packet) > 0 && packet[0]>>4 == 4 {
		return variant4[:]
	}
	return variant6[:]
}

// ICRC computes the invariant CRC of a packet that Decode accepts, given
// without any bytes past its IP length. The packet's own last four bytes play
// no part.
func ICRC(packet []byte) uint32 {
	variant := variantFields(packet)
	// The headers go through tables here because a masked copy handed to
	// crc32.Update would escape to the heap.
	crc := ^afterLRH
	for i := 0; i < len(variant); i += 4 {
		crc ^= le.Uint32(packet[i:]) | le.Uint32(variant[i:])
		crc = byWord[3][byte(crc)] ^ byWord[2][byte(crc>>8)] ^ byWord[1][byte(crc>>16)] ^ byWord[0][crc>>24]
	}
	return crc32.Update(^crc, crc32.IEEETable, packet[len(variant):len(packet)-ICRCLen])
}

// byWord[n][b] is the CRC of byte b followed by n zeros.
var byWord = func() (t [4]crc32.Table) {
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
