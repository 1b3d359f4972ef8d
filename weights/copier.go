package weights

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights/internal/box"
)

// maxRuns bounds a list of copies or pieces. A narrow column of a tensor has a run for each row.
const maxRuns = 8192

// A copier copies boxes within this process. Host memory that it copies to or from a GPU must be off the Go heap.
type copier struct {
	gpu    *cuda.Device
	queued []cuda.Copy
	err    error
}

// add makes a copy, or queues it if it involves a GPU.
func (c *copier) add(b box.Box, to, from place) {
	gpu := cmp.Or(to.gpu, from.gpu)
	for run := range box.Runs(b, to.view, from.view) {
		if gpu == nil {
			copy(to.Host[run.To:][:run.Length], from.Host[run.From:])
			continue
		}
		if gpu != c.gpu || len(c.queued) == maxRuns {
			_ = c.flush() // The last flush reports it.
		}
		c.gpu, c.queued = gpu, append(c.queued, cuda.Copy{To: to.address(run.To), From: from.address(run.From), Size: run.Length})
	}
}

// flush returns when all copies are done, with the first error of any.
func (c *copier) flush() error {
	if len(c.queued) > 0 && c.err == nil {
		c.err = c.gpu.Copy(c.queued)
	}
	c.queued = c.queued[:0]
	return c.err
}

// await waits for the device work that still uses the caller's tensors.
func await(ctx context.Context, after transport.After) error {
	if err := cuda.Await(ctx, after); err != nil {
		return fmt.Errorf("wait for the work on GPU %d: %w", after.GPU, err)
	}
	return nil
}
