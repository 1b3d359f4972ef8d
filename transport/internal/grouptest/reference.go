package grouptest

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/x448/float16"

	"github.com/muster/muster/transport"
)

var (
	reductions = []transport.Reduction{transport.Sum, transport.Product, transport.Min, transport.Max, transport.Average}
	reducible  = []transport.DType{
		transport.Bool, transport.U8, transport.U16, transport.U32, transport.U64, transport.I8, transport.I16, transport.I32, transport.I64,
		transport.F16, transport.BF16, transport.F32, transport.F64,
	}
	// epsilons has the floats, with the gap between 1 and the next of each.
	epsilons = map[transport.DType]float64{transport.F16: 0x1p-10, transport.BF16: 0x1p-7, transport.F32: 0x1p-23, transport.F64: 0x1p-52}
)

// period is after how many elements a tensor repeats, which makes large ones quick to
// check. It is prime, so a chunk in the wrong place still shows.
const period = 251

// A spec is a tensor's type and size.
type spec struct {
	dtype    transport.DType
	elements int64
}

func (s spec) width() int { return s.dtype.Bits() / 8 }

func (s spec) bytes() int64 { return s.elements * int64(s.width()) }

// tile repeats the elements of one period.
func (s spec) tile(element func(i int) uint64) []byte {
	var once []byte
	for i := range int(min(period, s.elements)) {
		once = append(once, binary.LittleEndian.AppendUint64(nil, element(i))[:s.width()]...)
	}
	return bytes.Repeat(once, int(s.elements/period)+1)[:s.bytes()]
}

func (s spec) at(data []byte, i int) uint64 {
	var wide [8]byte
	copy(wide[:], data[i*s.width():][:s.width()])
	return binary.LittleEndian.Uint64(wide[:])
}

// input returns an element of a rank's tensor. Integers take their whole range, so that they wrap.
// Floats are such that sums and products are exact, in whatever order they are made.
func (s spec) input(rank, salt, i int) uint64 {
	random := rand.NewPCG(uint64(rank)<<32|uint64(salt), uint64(i)).Uint64()
	switch {
	case s.dtype == transport.Bool:
		return min(random%3, 1) ^ uint64(i&1)
	case epsilons[s.dtype] != 0:
		return s.encode([]float64{-4, -2, -1, -0.5, 0.25, 0.5, 1, 2}[random%8])
	}
	return random >> (64 - s.dtype.Bits())
}

func (s spec) inputs(rank, salt int) []byte {
	return s.tile(func(i int) uint64 { return s.input(rank, salt, i) })
}

// encode need not round well: it is exact for the inputs, and what else it is given is compared loosely.
func (s spec) encode(value float64) uint64 {
	switch s.dtype {
	case transport.F16:
		return uint64(float16.Fromfloat32(float32(value)))
	case transport.BF16:
		return uint64(math.Float32bits(float32(value)) >> 16)
	case transport.F32:
		return uint64(math.Float32bits(float32(value)))
	}
	return math.Float64bits(value)
}

func (s spec) decode(bits uint64) float64 {
	switch s.dtype {
	case transport.F16:
		return float64(float16.Float16(bits).Float32())
	case transport.BF16:
		return float64(math.Float32frombits(uint32(bits) << 16))
	case transport.F32:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// reduced returns the reduction of so many ranks' inputs.
func (s spec) reduced(reduction transport.Reduction, ranks, salt int) []byte {
	unused := 64 - s.dtype.Bits()
	signed := func(bits uint64) int64 { return int64(bits<<unused) >> unused }
	return s.tile(func(i int) uint64 {
		input := func(rank int) uint64 { return s.input(rank, salt, i) }
		switch {
		case epsilons[s.dtype] != 0:
			return s.encode(plainly(reduction, ranks, func(rank int) float64 { return s.decode(input(rank)) }, func(v float64) float64 { return v }))
		case s.dtype == transport.Bool:
			return plainly(reduction, ranks, input, func(v uint64) uint64 { return min(v, 1) })
		case s.dtype[0] == 'I':
			return uint64(plainly(reduction, ranks, func(rank int) int64 { return signed(input(rank)) }, func(v int64) int64 { return signed(uint64(v)) }))
		}
		return plainly(reduction, ranks, input, func(v uint64) uint64 { return v << unused >> unused })
	})
}

func plainly[T int64 | uint64 | float64](reduction transport.Reduction, ranks int, input func(rank int) T, wrap func(T) T) T {
	result := input(0)
	for rank := 1; rank < ranks; rank++ {
		switch reduction {
		case transport.Sum, transport.Average:
			result = wrap(result + input(rank))
		case transport.Product:
			result = wrap(result * input(rank))
		case transport.Min:
			result = min(result, input(rank))
		case transport.Max:
			result = max(result, input(rank))
		}
	}
	if reduction == transport.Average {
		result /= T(ranks)
	}
	return result
}

// want checks a tensor's bits. Only the average of floats may be off, by its rounding.
func (r *rank) want(what string, t transport.Tensor, want []byte, reduction transport.Reduction) {
	got, s := r.read(t), spec{dtype: t.DType}
	if bytes.Equal(got, want) {
		return
	}
	for i := range len(want) / s.width() {
		a, b := s.at(got, i), s.at(want, i)
		rounded := reduction == transport.Average && epsilons[s.dtype] != 0 && math.Abs(s.decode(a)-s.decode(b)) <= 8*epsilons[s.dtype]
		if a != b && !rounded {
			r.fail("%s: element %d of %d × %s is %#x; want %#x", what, i, len(want)/s.width(), s.dtype, a, b)
		}
	}
}
