package roce

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// The CRC is the largest cost of a packet. Package crc32 multiplies 128 bits at a
// time, or with AVX-512 waits for each product. This keeps four wide ones going.
var (
	folds256 = cpu.X86.HasAVX2 && leaf7ECX()&vpclmulqdq != 0
	folds512 = cpu.X86.HasAVX512F
)

const (
	vpclmulqdq = 1 << 10 // package cpu shows it only with AVX-512
	wideBlock  = 128
)

// bulkCRC is crc32.Update without the inversions, for a multiple of 16 bytes.
func bulkCRC(crc uint32, b []byte) uint32 {
	if !folds256 || len(b) < wideBlock {
		return ^crc32.Update(^crc, crc32.IEEETable, b)
	}
	first, second := foldWide(crc, b)
	return foldWord(foldWord(0, first), second)
}

// foldWide returns 16 bytes whose CRC from 0 is that of b from crc.
//
//go:noescape
func foldWide(crc uint32, b []byte) (first, second uint64)

func leaf7ECX() uint32
