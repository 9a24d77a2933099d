#include "textflag.h"

// A pair of constants moves a 128-bit lane n bits on: x^(n+32) and x^(n-32) modulo
// the CRC's polynomial, reflected and shifted left by one.
DATA by2048<>+0(SB)/8, $0x11542778a
DATA by2048<>+8(SB)/8, $0x1322d1430
GLOBL by2048<>(SB), RODATA, $16
DATA by1024<>+0(SB)/8, $0x1e88ef372
DATA by1024<>+8(SB)/8, $0x14a7fe880
GLOBL by1024<>(SB), RODATA, $16
DATA by256<>+0(SB)/8, $0x0f1da05aa
DATA by256<>+8(SB)/8, $0x15a546366
GLOBL by256<>(SB), RODATA, $16
DATA by128<>+0(SB)/8, $0x1751997d0
DATA by128<>+8(SB)/8, $0x0ccaa009e
GLOBL by128<>(SB), RODATA, $16

// FOLD moves sum on by k's distance, and adds next.
#define FOLD(sum, k, next, scratch) \
	VPCLMULQDQ $0x00, k, sum, scratch \
	VPCLMULQDQ $0x11, k, sum, sum     \
	VPXOR      next, scratch, scratch \
	VPXOR      scratch, sum, sum

#define FOLD512(sum, k, next, scratch) \
	VPCLMULQDQ $0x00, k, sum, scratch \
	VPCLMULQDQ $0x11, k, sum, sum     \
	VPTERNLOGQ $0x96, next, scratch, sum

// func foldWide(crc uint32, b []byte, ones *[64]byte) (first, second uint64)
TEXT ·foldWide(SB), NOSPLIT, $0-56
	MOVL    crc+0(FP), AX
	MOVQ    b_base+8(FP), SI
	MOVQ    b_len+16(FP), CX
	MOVQ    ones+32(FP), DX
	VMOVD   AX, X0
	CMPB    ·folds512(SB), $0
	JE      start
	CMPQ    CX, $512
	JB      start

	VMOVDQU64 (DX), Z2
	VPORQ     (SI), Z2, Z2
	VPXORQ    Z2, Z0, Z0
	VMOVDQU64 64(SI), Z2
	VMOVDQU64 128(SI), Z1
	VMOVDQU64 192(SI), Z3
	VBROADCASTI32X4 by2048<>(SB), Z4

doubleBlocks:
	ADDQ $256, SI
	SUBQ $256, CX
	FOLD512(Z0, Z4, (SI), Z5)
	FOLD512(Z2, Z4, 64(SI), Z6)
	FOLD512(Z1, Z4, 128(SI), Z7)
	FOLD512(Z3, Z4, 192(SI), Z8)
	CMPQ CX, $512
	JAE  doubleBlocks

	// Leave one block in Y0 to Y3, as start does.
	VBROADCASTI32X4 by1024<>(SB), Z4
	FOLD512(Z0, Z4, Z1, Z5)
	FOLD512(Z2, Z4, Z3, Z6)
	VEXTRACTI64X4 $1, Z0, Y1
	VEXTRACTI64X4 $1, Z2, Y3
	ADDQ $128, SI
	SUBQ $128, CX
	JMP  blocks

start:
	VMOVDQU (DX), Y2
	VMOVDQU 32(DX), Y1
	VPOR    (SI), Y2, Y2
	VPOR    32(SI), Y1, Y1
	VPXOR   Y2, Y0, Y0
	CMPQ    CX, $128
	JB      halfBlock
	VMOVDQU 64(SI), Y2
	VMOVDQU 96(SI), Y3
	VBROADCASTI128 by1024<>(SB), Y4

blocks:
	ADDQ $128, SI
	SUBQ $128, CX
	CMPQ CX, $128
	JB   narrow
	FOLD(Y0, Y4, (SI), Y5)
	FOLD(Y1, Y4, 32(SI), Y6)
	FOLD(Y2, Y4, 64(SI), Y7)
	FOLD(Y3, Y4, 96(SI), Y8)
	JMP  blocks

halfBlock:
	ADDQ $64, SI
	SUBQ $64, CX
	VBROADCASTI128 by256<>(SB), Y4
	FOLD(Y0, Y4, Y1, Y5)
	JMP  oneLane

narrow:
	VBROADCASTI128 by256<>(SB), Y4
	FOLD(Y0, Y4, Y1, Y5)
	FOLD(Y0, Y4, Y2, Y5)
	FOLD(Y0, Y4, Y3, Y5)

oneLane:
	VEXTRACTI128 $1, Y0, X1
	VMOVDQU by128<>(SB), X4
	FOLD(X0, X4, X1, X5)

lanes:
	TESTQ CX, CX
	JZ    done
	FOLD(X0, X4, (SI), X5)
	ADDQ  $16, SI
	SUBQ  $16, CX
	JMP   lanes

done:
	VMOVQ   X0, first+40(FP)
	VPEXTRQ $1, X0, AX
	MOVQ    AX, second+48(FP)
	VZEROUPPER
	RET

// func leaf7ECX() uint32
TEXT ·leaf7ECX(SB), NOSPLIT, $0-4
	MOVL $7, AX
	XORL CX, CX
	CPUID
	MOVL CX, ret+0(FP)
	RET
