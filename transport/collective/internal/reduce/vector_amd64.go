package reduce

import "github.com/klauspost/cpuid/v2"

// The functions here do the leading elements that fill whole vectors, and return how many those are.

var hasVectors = cpuid.CPU.Supports(cpuid.AVX2, cpuid.F16C)

// covered rounds down to the 16 elements of one turn of a loop.
func covered(elements int) int {
	if !hasVectors {
		return 0
	}
	return elements &^ 15
}

func vectorAdd(into, from []float32) int {
	n := covered(len(into))
	if n > 0 {
		add(&into[0], &from[:n][0], n)
	}
	return n
}

func vectorWiden(brain bool, to []float32, from []uint16) int {
	n := covered(len(to))
	switch {
	case n == 0:
	case brain:
		widenBF16(&to[0], &from[:n][0], n)
	default:
		widenF16(&to[0], &from[:n][0], n)
	}
	return n
}

func vectorNarrow(brain bool, to []uint16, from []float32) int {
	n := covered(len(from))
	switch {
	case n == 0:
	case brain:
		narrowBF16(&to[:n][0], &from[0], n)
	default:
		narrowF16(&to[:n][0], &from[0], n)
	}
	return n
}

//go:noescape
func add(to, from *float32, n int)

//go:noescape
func widenF16(to *float32, from *uint16, n int)

//go:noescape
func widenBF16(to *float32, from *uint16, n int)

//go:noescape
func narrowF16(to *uint16, from *float32, n int)

//go:noescape
func narrowBF16(to *uint16, from *float32, n int)
