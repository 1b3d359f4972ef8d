#include "textflag.h"

// ROUND leaves the nearest BF16 in the low half of each element of y. Y14 holds ones, and Y13 0x7fff.
#define ROUND(y) \
	VPSRLD $16, y, Y2; \
	VPAND  Y14, Y2, Y2; \
	VPADDD Y13, y, y; \
	VPADDD Y2, y, y; \
	VPSRLD $16, y, y

// func add(to, from *float32, n int)
TEXT ·add(SB), NOSPLIT, $0-24
	MOVQ to+0(FP), DI
	MOVQ from+8(FP), SI
	MOVQ n+16(FP), CX

loop:
	VMOVUPS (DI), Y0
	VMOVUPS 32(DI), Y1
	VADDPS (SI), Y0, Y0
	VADDPS 32(SI), Y1, Y1
	VMOVUPS Y0, (DI)
	VMOVUPS Y1, 32(DI)
	ADDQ $64, DI
	ADDQ $64, SI
	SUBQ $16, CX
	JNZ  loop
	VZEROUPPER
	RET

// func widenF16(to *float32, from *uint16, n int)
TEXT ·widenF16(SB), NOSPLIT, $0-24
	MOVQ to+0(FP), DI
	MOVQ from+8(FP), SI
	MOVQ n+16(FP), CX

loop:
	VCVTPH2PS (SI), Y0
	VCVTPH2PS 16(SI), Y1
	VMOVUPS Y0, (DI)
	VMOVUPS Y1, 32(DI)
	ADDQ $64, DI
	ADDQ $32, SI
	SUBQ $16, CX
	JNZ  loop
	VZEROUPPER
	RET

// func widenBF16(to *float32, from *uint16, n int)
TEXT ·widenBF16(SB), NOSPLIT, $0-24
	MOVQ to+0(FP), DI
	MOVQ from+8(FP), SI
	MOVQ n+16(FP), CX

loop:
	VPMOVZXWD (SI), Y0
	VPMOVZXWD 16(SI), Y1
	VPSLLD $16, Y0, Y0
	VPSLLD $16, Y1, Y1
	VMOVDQU Y0, (DI)
	VMOVDQU Y1, 32(DI)
	ADDQ $64, DI
	ADDQ $32, SI
	SUBQ $16, CX
	JNZ  loop
	VZEROUPPER
	RET

// func narrowF16(to *uint16, from *float32, n int)
TEXT ·narrowF16(SB), NOSPLIT, $0-24
	MOVQ to+0(FP), DI
	MOVQ from+8(FP), SI
	MOVQ n+16(FP), CX

loop:
	VMOVUPS (SI), Y0
	VMOVUPS 32(SI), Y1
	VCVTPS2PH $0, Y0, (DI)
	VCVTPS2PH $0, Y1, 16(DI)
	ADDQ $32, DI
	ADDQ $64, SI
	SUBQ $16, CX
	JNZ  loop
	VZEROUPPER
	RET

// func narrowBF16(to *uint16, from *float32, n int)
TEXT ·narrowBF16(SB), NOSPLIT, $0-24
	MOVQ to+0(FP), DI
	MOVQ from+8(FP), SI
	MOVQ n+16(FP), CX
	VPCMPEQD Y13, Y13, Y13
	VPSRLD $31, Y13, Y14
	VPSRLD $17, Y13, Y13

loop:
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	ROUND(Y0)
	ROUND(Y1)
	VPACKUSDW Y1, Y0, Y0
	VPERMQ $0xd8, Y0, Y0 // Packing works within each half of a register.
	VMOVDQU Y0, (DI)
	ADDQ $32, DI
	ADDQ $64, SI
	SUBQ $16, CX
	JNZ  loop
	VZEROUPPER
	RET
