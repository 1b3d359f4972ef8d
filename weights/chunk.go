package weights

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	// chunkSize is the most that one checksum covers. A chunk lies within one tensor.
	chunkSize = 1 << 20
	// bucketSize is about how much is read at once. Small tensors share a bucket.
	// A larger one has left the CPU's cache by the time that it is verified.
	bucketSize = 2 << 20
)

// A chunk is the index-th run of bytes in a tensor.
type chunk struct {
	tensor, index  int
	offset, length int64
}

func (c chunk) of(tensors []Tensor) []byte { return tensors[c.tensor].Data[c.offset:][:c.length] }

func countChunks(tensorSize, chunkSize int64) int64 { return (tensorSize + chunkSize - 1) / chunkSize }

// eachBucket cuts tensors into chunks, and has some goroutines do the buckets of
// those, roughly in order. The first error stops them all before it is returned.
func eachBucket(ctx context.Context, tensors []Tensor, chunkSize int64, goroutines int, do func(context.Context, []chunk) error) error {
	var buckets [][]chunk
	filled := int64(bucketSize)
	for i, t := range tensors {
		size := int64(len(t.Data))
		for index := range countChunks(size, chunkSize) {
			if filled >= bucketSize {
				buckets, filled = append(buckets, nil), 0
			}
			c := chunk{i, int(index), index * chunkSize, min(chunkSize, size-index*chunkSize)}
			buckets[len(buckets)-1] = append(buckets[len(buckets)-1], c)
			filled += c.length
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range goroutines {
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
