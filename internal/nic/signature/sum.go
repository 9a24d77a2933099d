package signature

import (
	"hash/crc32"
	"math/bits"
	"sync"
)

// Each function returns its sum as a number whose big-endian bytes follow the block.

// An msbTable drives a CRC that takes the top bit of each byte first, which
// hash/crc32 cannot do. A CRC of 16 bits runs in the top half of the register.
type msbTable [256]uint32

func newMSBTable(polynomial uint32) *msbTable {
	t := new(msbTable)
	for i := range t {
		crc := uint32(i) << 24
		for range 8 {
			crc = crc<<1 ^ crc>>31*polynomial
		}
		t[i] = crc
	}
	return t
}

func (t *msbTable) update(crc uint32, b []byte) uint32 {
	for _, c := range b {
		crc = crc<<8 ^ t[byte(crc>>24)^c]
	}
	return crc
}

var (
	t10Table = newMSBTable(0x8bb7 << 16)
	fcTable  = newMSBTable(0x04c11db7)
	// Making this one takes long enough to slow the start of every command.
	castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
)

// crcT10 is the guard of T10-DIF, for which the standard's seed is 0.
func crcT10(seed uint16, b []byte) uint16 { return uint16(t10Table.update(uint32(seed)<<16, b) >> 16) }

// crc32FC has Ethernet's polynomial but, as a ConnectX computes it, the other order of bits.
func crc32FC(seed uint32, b []byte) uint32 { return ^fcTable.update(seed, b) }

// crc32C is the CRC of iSCSI (RFC 3720), which sends the low byte first.
func crc32C(seed uint32, b []byte) uint32 {
	return bits.ReverseBytes32(crc32.Update(^seed, castagnoli(), b))
}

// ipChecksum is the sum of RFC 1071, over a block of an even size.
func ipChecksum(seed uint16, b []byte) uint16 {
	sum := uint64(seed)
	for ; len(b) >= 2; b = b[2:] {
		sum += uint64(be.Uint16(b))
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	return ^uint16(sum)
}
