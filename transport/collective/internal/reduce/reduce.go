// Package reduce is the arithmetic of reductions on the host.
package reduce

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/muster/muster/transport"
)

// A kind is the arithmetic of one dtype, on whole elements at any alignment.
type kind interface {
	fold(reduction transport.Reduction, into, from []byte)
	divide(elements []byte, by int)
}

var kinds = map[transport.DType]kind{
	transport.Bool: boolean{},
	transport.U8:   integer[uint8]{}, transport.U16: integer[uint16]{}, transport.U32: integer[uint32]{}, transport.U64: integer[uint64]{},
	transport.I8: integer[int8]{}, transport.I16: integer[int16]{}, transport.I32: integer[int32]{}, transport.I64: integer[int64]{},
	transport.F16: half{}, transport.BF16: half{brain: true},
	transport.F32: single{}, transport.F64: double{},
}

// Known says why a reduction is none, if it is none.
func Known(reduction transport.Reduction) error {
	switch reduction {
	case transport.Sum, transport.Product, transport.Min, transport.Max, transport.Average:
		return nil
	}
	return fmt.Errorf("unknown reduction %.32q; want sum, product, min, max or average", reduction)
}

// Check says why a dtype does not have a reduction, if it does not.
func Check(reduction transport.Reduction, dtype transport.DType) error {
	if kinds[dtype] == nil || dtype == transport.Bool && reduction == transport.Average {
		return fmt.Errorf("%w: the host has no %s of %s; convert it to an integer type, F16, BF16, F32 or F64", errors.ErrUnsupported, reduction, dtype)
	}
	return nil
}

// Fold combines each element of from with that of into. An average is summed, until [Finish].
func Fold(reduction transport.Reduction, dtype transport.DType, into, from []byte) {
	kinds[dtype].fold(reduction, into, from)
}

// Finish turns what was folded from so many ranks into the result.
func Finish(reduction transport.Reduction, dtype transport.DType, elements []byte, ranks int) {
	if reduction == transport.Average {
		kinds[dtype].divide(elements, ranks)
	}
}

type whole interface {
	uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64
}

type number interface{ whole | float32 | float64 }

func view[T number](bytes []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/int(unsafe.Sizeof(T(0))))
}

// fold relies on Go's min and max, which give NaN if either side is NaN, and put -0 below 0.
func fold[T number](reduction transport.Reduction, into, from []T) {
	from = from[:len(into)]
	switch reduction {
	case transport.Sum, transport.Average:
		for i := range into {
			into[i] += from[i]
		}
	case transport.Product:
		for i := range into {
			into[i] *= from[i]
		}
	case transport.Min:
		for i := range into {
			into[i] = min(into[i], from[i])
		}
	case transport.Max:
		for i := range into {
			into[i] = max(into[i], from[i])
		}
	}
}

type integer[T whole] struct{}

func (integer[T]) fold(reduction transport.Reduction, into, from []byte) {
	fold(reduction, view[T](into), view[T](from))
}

// divide works in 64 bits, since the number of ranks may not fit in T.
func (integer[T]) divide(elements []byte, by int) {
	values := view[T](elements)
	for i, v := range values {
		if v < 0 {
			values[i] = T(int64(v) / int64(by))
		} else {
			values[i] = T(uint64(v) / uint64(by))
		}
	}
}

// boolean is as in torch: a sum is an or, and a product an and.
type boolean struct{}

func (boolean) fold(reduction transport.Reduction, into, from []byte) {
	if reduction == transport.Sum || reduction == transport.Max {
		fold(transport.Max, into, from)
	} else {
		fold(transport.Min, into, from)
	}
}

func (boolean) divide([]byte, int) {}

type double struct{}

func (double) fold(reduction transport.Reduction, into, from []byte) {
	fold(reduction, view[float64](into), view[float64](from))
}

func (double) divide(elements []byte, by int) { divide(view[float64](elements), by) }

type single struct{}

func (single) fold(reduction transport.Reduction, into, from []byte) {
	foldSingles(reduction, view[float32](into), view[float32](from))
}

func (single) divide(elements []byte, by int) { divide(view[float32](elements), by) }

func foldSingles(reduction transport.Reduction, into, from []float32) {
	done := 0
	if reduction == transport.Sum || reduction == transport.Average {
		done = vectorAdd(into, from)
	}
	fold(reduction, into[done:], from[done:])
}

func divide[T float32 | float64](values []T, by int) {
	for i := range values {
		values[i] /= T(by)
	}
}
