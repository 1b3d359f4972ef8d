package weights

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	// workers is how many buckets are under way at once, so that a link stays busy while some are verified.
	workers = 8
	// The default sizes of buckets. Each relay delays a version by a bucket or two, and
	// on the host a larger one has left the CPU's cache by the time that it is verified.
	hostBucket   = 1 << 20
	deviceBucket = 16 << 20
	// localBucket is for the publishers' memory over shm, where a bucket's round trip weighs more than its copy.
	localBucket = 8 << 20
	// maxChunks bounds the chunks in a bucket, so that a list of them fits in a notice.
	maxChunks = 1024
)

// pack divides items into buckets of neighbours with one source. Only a bucket of one may be over size.
func pack[T any](items []T, size int64, weigh func(T) (bytes int64, source int)) (buckets [][]T) {
	var filled int64
	first, last := 0, 0
	for i, item := range items {
		bytes, source := weigh(item)
		if i > first && (filled+bytes > size || source != last || i-first == maxChunks) {
			buckets, first, filled = append(buckets, items[first:i]), i, 0
		}
		filled, last = filled+bytes, source
	}
	if first < len(items) {
		buckets = append(buckets, items[first:])
	}
	return buckets
}

// each has the workers do the buckets, roughly in order. The first error stops them all before it is returned.
func each[T any](ctx context.Context, buckets []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(workers, len(buckets)) {
		group.Go(func() error {
			for i := taken.Add(1) - 1; i < int64(len(buckets)); i = taken.Add(1) - 1 {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := do(ctx, buckets[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
