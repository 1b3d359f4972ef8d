package reduce

import (
	"math"

	"github.com/x448/float16"

	"github.com/muster/muster/transport"
)

// block is how many elements are widened at a time. Two blocks fit in the first cache.
const block = 1024

// half is a float of 16 bits. It is worked on as a float32, and rounded to nearest, ties to even.
type half struct{ brain bool }

func (h half) fold(reduction transport.Reduction, into, from []byte) {
	var a, b [block]float32
	for to, other := view[uint16](into), view[uint16](from); len(to) > 0; {
		n := min(block, len(to))
		h.widen(a[:n], to)
		h.widen(b[:n], other)
		foldSingles(reduction, a[:n], b[:n])
		h.narrow(to, a[:n])
		to, other = to[n:], other[n:]
	}
}

func (h half) divide(elements []byte, by int) {
	var a [block]float32
	for values := view[uint16](elements); len(values) > 0; {
		n := min(block, len(values))
		h.widen(a[:n], values)
		divide(a[:n], by)
		h.narrow(values, a[:n])
		values = values[n:]
	}
}

func (h half) widen(to []float32, from []uint16) {
	for i := vectorWiden(h.brain, to, from); i < len(to); i++ {
		if h.brain {
			to[i] = math.Float32frombits(uint32(from[i]) << 16)
		} else {
			to[i] = float16.Frombits(from[i]).Float32()
		}
	}
}

// narrow needs no case for NaN in BF16: one that came from BF16, or from arithmetic, has no low bits to round.
func (h half) narrow(to []uint16, from []float32) {
	for i := vectorNarrow(h.brain, to, from); i < len(from); i++ {
		if bits := math.Float32bits(from[i]); h.brain {
			to[i] = uint16((bits + 0x7fff + bits>>16&1) >> 16)
		} else {
			to[i] = float16.Fromfloat32(from[i]).Bits()
		}
	}
}
