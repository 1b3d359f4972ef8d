package transport

import (
	"fmt"
	"math"
	"slices"
)

// A DType is the type of a tensor's elements, spelt as in safetensors.
type DType string

// The types of safetensors 0.8.
const (
	Bool       DType = "BOOL"
	U8         DType = "U8"
	U16        DType = "U16"
	U32        DType = "U32"
	U64        DType = "U64"
	I8         DType = "I8"
	I16        DType = "I16"
	I32        DType = "I32"
	I64        DType = "I64"
	F4         DType = "F4"
	F6E2M3     DType = "F6_E2M3"
	F6E3M2     DType = "F6_E3M2"
	F8E4M3     DType = "F8_E4M3"
	F8E4M3FNUZ DType = "F8_E4M3FNUZ"
	F8E5M2     DType = "F8_E5M2"
	F8E5M2FNUZ DType = "F8_E5M2FNUZ"
	F8E8M0     DType = "F8_E8M0"
	F16        DType = "F16"
	BF16       DType = "BF16"
	F32        DType = "F32"
	F64        DType = "F64"
	C64        DType = "C64"
)

// Bits returns the width of one element, or 0 for an unknown type.
func (d DType) Bits() int {
	switch d {
	case F4:
		return 4
	case F6E2M3, F6E3M2:
		return 6
	case Bool, U8, I8, F8E4M3, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0:
		return 8
	case U16, I16, F16, BF16:
		return 16
	case U32, I32, F32:
		return 32
	case U64, I64, F64, C64:
		return 64
	}
	return 0
}

// Size returns the bytes in a dense tensor of this type. No dimensions make a
// scalar. It refuses an unknown type, a negative dimension, a size that
// overflows, and narrow elements that do not end on a byte.
func (d DType) Size(shape ...int64) (int64, error) {
	bits := int64(d.Bits())
	switch {
	case bits == 0:
		return 0, fmt.Errorf("unknown dtype %.32q", string(d))
	case slices.ContainsFunc(shape, func(n int64) bool { return n < 0 }):
		return 0, fmt.Errorf("shape %v has a negative dimension", shape)
	case slices.Contains(shape, 0):
		return 0, nil
	}
	for _, n := range shape {
		if bits > math.MaxInt64/n {
			return 0, fmt.Errorf("the size of shape %v overflows", shape)
		}
		bits *= n
	}
	if bits%8 != 0 {
		return 0, fmt.Errorf("shape %v of %s has %d bits, which is not a whole number of bytes", shape, d, bits)
	}
	return bits / 8, nil
}
