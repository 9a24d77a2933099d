package roce

import "hash/crc32"

// Package crc32 multiplies 512 bits at a time where there is AVX-512, and else 128.
// Many processors and virtual machines are in between, and there 256 bits at a time
// halve the largest cost of a packet.
var foldsWide = hasWideMultiplyOnly()

const wideBlock = 128

// bulkCRC is crc32.Update without the inversions, for a multiple of 16 bytes.
func bulkCRC(crc uint32, b []byte) uint32 {
	if !foldsWide || len(b) < wideBlock {
		return ^crc32.Update(^crc, crc32.IEEETable, b)
	}
	first, second := foldWide(crc, b)
	return foldWord(foldWord(0, first), second)
}

func hasWideMultiplyOnly() bool {
	const (
		osxsave           = 1 << 27 // leaf 1, ECX
		avx2              = 1 << 5  // leaf 7, EBX
		vpclmulqdq        = 1 << 10 // leaf 7, ECX
		savesYMM, withZMM = 0x06, 0xe6
	)
	leaves, _, _ := cpuid(0)
	_, _, basic := cpuid(1)
	if leaves < 7 || basic&osxsave == 0 {
		return false
	}
	_, b, c := cpuid(7)
	return b&avx2 != 0 && c&vpclmulqdq != 0 && savedState()&withZMM == savesYMM
}

// foldWide returns 16 bytes whose CRC from 0 is that of b from crc.
//
//go:noescape
func foldWide(crc uint32, b []byte) (first, second uint64)

func cpuid(leaf uint32) (a, b, c uint32)

func savedState() uint32
