package shmbackend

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

// stream is copy, with stores that bypass the cache. A plain store first reads the
// line that it overwrites, which is a third of the traffic of a transfer, and copy
// avoids that only for runs of megabytes.
func stream(to, from []byte) {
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
