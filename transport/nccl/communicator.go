package nccl

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl/internal/library"
)

const (
	// patience bounds each wait for NCCL to let go of something.
	patience = 5 * time.Second
	// glance is how often a communicator is asked for errors while nothing else happens.
	glance = 100 * time.Millisecond
	// Polls follow each other at once for eagerPolling, and then after an eighth of the time that has passed.
	eagerPolling = 200 * time.Microsecond
	longestPause = 5 * time.Millisecond
)

// A communicator is a non-blocking ncclComm_t and its stream.
//
// Three of NCCL's calls block all the same: init allocates, and abort and destroy wait for
// other ranks and for the GPU's other work. So the communicator has a thread of its own for
// those, which ends with it. That also discards the group that a failed init leaves open.
type communicator struct {
	lib    library.Library
	gpu    *gpu
	stream *cuda.Stream

	mu     sync.Mutex   // Held during each call on the GPU's thread.
	handle library.Comm // Set only between init and the end.
	absent error        // Why there is no handle.

	last chan func(library.Comm) error // The call that ends it.
	gone chan struct{}                 // Closed when that has returned, and the kernels have stopped.
}

// prepare does all that can fail before the ranks meet. The caller must start or discard the communicator.
func prepare(options Options) (*communicator, error) {
	lib, err := options.load()
	if err != nil {
		return nil, err
	}
	c := &communicator{lib: lib, absent: library.ErrInProgress, last: make(chan func(library.Comm) error, 1), gone: make(chan struct{})}
	if c.gpu, err = acquireGPU(options.gpu()); err != nil {
		return nil, err
	}
	if c.stream, err = c.gpu.NewStream(); err != nil {
		c.gpu.release()
		return nil, err
	}
	return c, nil
}

// discard frees a communicator that was never started, or is gone.
func (c *communicator) discard() {
	c.stream.Close()
	c.gpu.release()
}

// start begins to meet the other ranks. The caller must end the communicator.
func (c *communicator) start(id library.ID, rank, size int) {
	go func() {
		defer close(c.gone)
		defer c.discard()
		handle, err := library.Comm(0), c.gpu.LockThread()
		if err == nil {
			handle, err = c.lib.Init(id, rank, size)
		}
		if err == nil || errors.Is(err, library.ErrInProgress) {
			c.set(handle, nil)
		} else {
			c.set(0, err)
		}
		last := <-c.last
		c.set(0, transport.ErrClosed)
		if handle != 0 {
			_ = last(handle) // Nothing else could free it.
			// Of several ranks in one process, only the last waits for the kernels. A broken GPU runs none.
			_ = c.stream.Wait(context.Background())
		}
	}()
}

func (c *communicator) set(handle library.Comm, absent error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handle, c.absent = handle, absent
}

// end has the communicator aborted or destroyed, and returns at once. Call it once.
func (c *communicator) end(last func(library.Comm) error) { c.last <- last }

// use makes a call on the GPU's thread.
func (c *communicator) use(call func(library.Comm) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handle == 0 {
		return c.absent
	}
	return c.gpu.do(func() error { return call(c.handle) })
}

// fault returns the error that NCCL has met in the background, if any.
func (c *communicator) fault() error { return unlessInProgress(c.use(c.lib.State)) }

func unlessInProgress(err error) error {
	if errors.Is(err, library.ErrInProgress) {
		return nil
	}
	return err
}

// ready waits until the communicator takes another call.
func (c *communicator) ready(ctx context.Context) error { return c.poll(ctx, c.lib.State) }

// poll repeats a call while it is in progress.
func (c *communicator) poll(ctx context.Context, call func(library.Comm) error) error {
	for start := time.Now(); ; {
		if err := c.use(call); !errors.Is(err, library.ErrInProgress) {
			return err
		}
		if waited := time.Since(start); waited < eagerPolling {
			runtime.Gosched()
		} else {
			timing.Pause(ctx, min(waited/8, longestPause))
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// finalize sends what other ranks still need, after which the communicator may be destroyed.
func (c *communicator) finalize(ctx context.Context) error {
	if err := unlessInProgress(c.use(c.lib.Finalize)); err != nil {
		return err
	}
	return c.ready(ctx)
}
