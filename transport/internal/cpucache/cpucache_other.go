//go:build !amd64

package cpucache

// Prefetch does nothing.
func Prefetch([][]byte) {}

// Bypass fills to from the start of from.
func Bypass(to, from []byte) { copy(to, from) }
