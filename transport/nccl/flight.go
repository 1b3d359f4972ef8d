package nccl

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport/nccl/internal/library"
)

// A flight is calls that NCCL has been given. Until it lands, they may touch their tensors.
type flight struct {
	*communicator
	kernels *cuda.Event // Nil until NCCL has put them on the stream.
}

// launch gives NCCL the calls as one group. The communicator must be ready.
func (f *flight) launch(calls []library.Call) error {
	return unlessInProgress(f.use(func(handle library.Comm) error {
		if err := f.lib.GroupStart(); err != nil {
			return err
		}
		for _, call := range calls {
			if err := unlessInProgress(f.lib.Queue(handle, f.stream.Handle(), call)); err != nil {
				_ = f.lib.GroupEnd() // It launches nothing, and repeats the error.
				return err
			}
		}
		return f.lib.GroupEnd()
	}))
}

// land waits for the results. When ctx ends, the communicator must be ended too.
func (f *flight) land(ctx context.Context) error {
	// Only the communicator's end stops this wait, since a launch that gets through makes ditch quick.
	err := f.poll(context.WithoutCancel(ctx), func(handle library.Comm) (err error) {
		if err = f.lib.State(handle); err == nil {
			f.kernels, err = cuda.Mark(f.stream.After())
		}
		return err
	})
	if err != nil {
		return err
	}
	for {
		while, cancel := context.WithTimeoutCause(ctx, glance, library.ErrInProgress)
		waited := f.kernels.Wait(while)
		cancel()
		// A kernel that fails only hangs or stops, so NCCL is asked in either case.
		if err := f.fault(); err != nil {
			return err
		}
		if !errors.Is(waited, library.ErrInProgress) {
			return waited
		}
	}
}

// ditch waits until a flight whose communicator is being aborted has let go of its tensors.
// Kernels stop long before the abort returns, but a launch is known to be over only then.
func (f *flight) ditch() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if f.kernels != nil && f.kernels.Wait(ctx) == nil {
		return nil
	}
	select {
	case <-f.gone:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("NCCL has not confirmed the abort after %v, and may still touch the tensors", patience)
	}
}

func (f *flight) close() { f.kernels.Close() }
