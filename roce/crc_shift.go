package roce

// The CRC's polynomial divides x^300 + x^155 + x^117 + x^89 + 1. So a bit can be
// taken out of a message and added in again 145, 183, 211 and 300 bits later,
// and the CRC stays the same. This is Sam Russell's Chorba algorithm. It needs no
// multiplier, which QEMU's default processor lacks, and one load for each word.
const (
	wordLen = 8
	// carriedLen is the end of the message, into which all the rest is moved.
	carriedLen = 5 * wordLen
)

// foldByShifts continues a CRC over b, which is whole words and at least carriedLen.
func foldByShifts(crc uint32, b []byte) uint32 {
	c0, c1, c2, c3, c4 := uint64(crc), uint64(0), uint64(0), uint64(0), uint64(0)
	for ; len(b) > carriedLen; b = b[wordLen:] {
		w := le.Uint64(b) ^ c0
		c0 = c1
		c1 = c2 ^ w<<(145-128) ^ w<<(183-128)
		c2 = c3 ^ w>>(192-145) ^ w>>(192-183) ^ w<<(211-192)
		c3 = c4 ^ w>>(256-211) ^ w<<(300-256)
		c4 = w >> (320 - 300)
	}
	crc = 0
	for i, carried := range [...]uint64{c0, c1, c2, c3, c4} {
		crc = foldWord(crc, le.Uint64(b[i*wordLen:])^carried)
	}
	return crc
}
