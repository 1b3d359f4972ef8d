package cpucache

import "unsafe"

const (
	cacheLine = 64
	// minStream is the least that is worth a fence.
	minStream = 2048
)

// streamLines copies at least one cache line, to an address that starts one.
//
//go:noescape
func streamLines(to, from *byte, lines int)

//go:noescape
func prefetchLines(from *byte)

// Prefetch starts to fetch the first lines of each buffer, so that a copy of them
// all does not wait for each in turn. It touches nothing: they may be unmapped.
func Prefetch(buffers [][]byte) {
	for _, buffer := range buffers {
		prefetchLines(unsafe.SliceData(buffer))
	}
}

// Bypass fills to from the start of from, with stores that bypass the cache. A plain store
// first reads the line that it overwrites, which is a third of the traffic of a transfer,
// and copy avoids that only for runs of megabytes.
func Bypass(to, from []byte) {
	if from = from[:len(to)]; len(to) < minStream {
		copy(to, from)
		return
	}
	head := int(-uintptr(unsafe.Pointer(&to[0])) % cacheLine)
	lines := (len(to) - head) / cacheLine
	copy(to[:head], from)
	streamLines(&to[head], &from[head], lines)
	copy(to[head+lines*cacheLine:], from[head+lines*cacheLine:])
}
