package store

import (
	"fmt"
	"sync/atomic"
)

// overhead is charged for each key, value and awaited key beside its bytes, so that empty ones are bounded too.
const overhead = 128

// budget counts the memory that is spent on one purpose.
type budget struct {
	purpose string
	limit   int64
	used    atomic.Int64
}

func cost(bytes int) int64 { return int64(bytes) + overhead }

func (b *budget) take(n int64) error {
	for {
		used := b.used.Load()
		if used+n > b.limit {
			return fmt.Errorf("%s would be %w of %d bytes", b.purpose, ErrLimit, b.limit)
		} else if b.used.CompareAndSwap(used, used+n) {
			return nil
		}
	}
}

func (b *budget) give(n int64) { b.used.Add(-n) }
