package core

import (
	"fmt"

	"github.com/muster/muster/transport"
)

// A span is a run of bytes in one region.
type span struct {
	region         transport.Region
	offset, length int64
}

// appendSpan adds s to spans, or lengthens the last one if s follows on from it.
func appendSpan(spans []span, s span) []span {
	if n := len(spans); n > 0 {
		if last := &spans[n-1]; last.region == s.region && last.offset+last.length == s.offset {
			last.length += s.length
			return spans
		}
	}
	return append(spans, s)
}

// within reports whether the span lies in a region of this size, which may be unregistered.
func (s span) within(size int64) bool {
	return size >= 0 && s.offset >= 0 && s.length >= 0 && s.length <= size-s.offset
}

// A fault is why a span cannot be reached. It travels in refusals.
type fault struct {
	span
	size int64 // Of the region, or unregistered.
}

const unregistered = -1

func (f *fault) describe(whose string) error {
	if f.size == unregistered {
		return stale(whose, f.region)
	}
	return fmt.Errorf("%w: %d bytes at offset %d of %s region %#x, which has %d",
		transport.ErrOutOfRange, f.length, f.offset, whose, f.region, f.size)
}

func stale(whose string, region transport.Region) error {
	return fmt.Errorf("%w: %s region %#x is not registered", transport.ErrStale, whose, region)
}
