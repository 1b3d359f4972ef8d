package reduce

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/transport"
)

// A format decodes a float of 16 bits by its definition.
type format struct{ fraction, bias int }

func (f format) value(bits uint16) float64 {
	sign, exponent, fraction := 1-2*float64(bits>>15), int(bits&0x7fff)>>f.fraction, float64(int(bits)&(1<<f.fraction-1))
	switch {
	case exponent == 2*f.bias+1 && fraction != 0:
		return math.NaN()
	case exponent == 2*f.bias+1:
		return math.Inf(int(sign))
	case exponent == 0:
		return sign * math.Ldexp(fraction, 1-f.bias-f.fraction)
	}
	return sign * math.Ldexp(fraction+math.Ldexp(1, f.fraction), exponent-f.bias-f.fraction)
}

func (f format) round(v float64) float64 {
	_, exponent := math.Frexp(v)
	step := math.Ldexp(1, max(exponent-1, 1-f.bias)-f.fraction)
	if v = math.RoundToEven(v/step) * step; math.Abs(v) >= math.Ldexp(1, f.bias+1) {
		return v * math.Inf(1)
	}
	return v
}

var operations = map[transport.Reduction]func(a, b float64) float64{
	transport.Sum:     func(a, b float64) float64 { return a + b },
	transport.Product: func(a, b float64) float64 { return a * b },
	transport.Min:     func(a, b float64) float64 { return min(a, b) },
	transport.Max:     func(a, b float64) float64 { return max(a, b) },
}

func same(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }

// Every value meets another, in long runs for the vector code and in short ones for the rest, and at odd addresses.
func TestHalvesRoundToNearestEven(t *testing.T) {
	const count = 1 << 16
	random := rand.New(rand.NewPCG(1, 2))
	left, right := make([]byte, 1+2*count)[1:], make([]byte, 1+2*count)[1:]
	for i := range count {
		binary.LittleEndian.PutUint16(left[2*i:], uint16(i))
		binary.LittleEndian.PutUint16(right[2*i:], uint16(i)^uint16(random.Uint32())&[]uint16{0xffff, 0x87ff}[i%2])
	}
	for dtype, f := range map[transport.DType]format{transport.F16: {10, 15}, transport.BF16: {7, 127}} {
		at := func(data []byte, i int) float64 { return f.value(binary.LittleEndian.Uint16(data[2*i:])) }
		for reduction, operation := range operations {
			long, short := slices.Clone(left), slices.Clone(left)
			Fold(reduction, dtype, long, right)
			for i := 0; i < len(short); i += 16 {
				Fold(reduction, dtype, short[i:i+16], right[i:i+16])
			}
			for i := range count {
				if want := f.round(operation(at(left, i), at(right, i))); !same(at(long, i), want) || !same(at(short, i), want) {
					t.Fatalf("the %s of the %s %v and %v is %v or %v; want %v", reduction, dtype, at(left, i), at(right, i), at(long, i), at(short, i), want)
				}
			}
		}
	}
}

func TestNaNSpreadsFromEitherSide(t *testing.T) {
	for reduction := range operations {
		into, from := make([]byte, 80), make([]byte, 80)
		view[float32](into)[1], view[float32](from)[18] = float32(math.NaN()), float32(math.NaN())
		Fold(reduction, transport.F32, into, from)
		for i, v := range view[float32](into) {
			if math.IsNaN(float64(v)) != (i == 1 || i == 18) {
				t.Errorf("element %d of the %s is %v", i, reduction, v)
			}
		}
	}
}

func TestAnAverageOfIntegersRoundsTowardsZeroForAnyNumberOfRanks(t *testing.T) {
	for ranks, want := range map[int][]int8{2: {-3, 3, -64}, 128: {0, 0, -1}, 256: {0, 0, 0}} {
		sums := []byte{256 - 7, 7, 128}
		if Finish(transport.Average, transport.I8, sums, ranks); !slices.Equal(view[int8](sums), want) {
			t.Errorf("over %d ranks, got %v; want %v", ranks, view[int8](sums), want)
		}
	}
}
