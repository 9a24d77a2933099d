package roce

import "golang.org/x/sys/cpu"

// The CRC is the largest cost of a packet. Package crc32 multiplies 128 bits at a
// time, or with AVX-512 waits for each product. This keeps four wide ones going.
var (
	folds256 = cpu.X86.HasAVX2 && leaf7ECX()&vpclmulqdq != 0
	folds512 = cpu.X86.HasAVX512F
)

// accelerated says that package crc32 has the instructions that it needs.
var accelerated = cpu.X86.HasPCLMULQDQ && cpu.X86.HasSSE41

const vpclmulqdq = 1 << 10 // package cpu shows it only with AVX-512

// foldBulk does what foldPortably does. Zeros follow variant, up to shortestBulk.
func foldBulk(crc uint32, b, variant []byte) (uint32, []byte) {
	n := len(b) &^ (laneLen - 1)
	if !folds256 || n < shortestBulk {
		return foldPortably(crc, b, variant)
	}
	first, second := foldWide(crc, b[:n], (*[shortestBulk]byte)(variant[:shortestBulk]))
	return foldWord(foldWord(0, first), second), b[n:]
}

// foldWide returns 16 bytes whose CRC from 0 is that of the masked b from crc.
//
//go:noescape
func foldWide(crc uint32, b []byte, ones *[shortestBulk]byte) (first, second uint64)

func leaf7ECX() uint32
