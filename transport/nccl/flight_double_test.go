//go:build nccl && double

package nccl_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/transport/nccl/internal/library"
)

// hasty is NCCL in a process with several ranks of a communicator, where only the last one's abort
// waits for the kernels. It also hides one launch, as if that had come just before the abort.
type hasty struct {
	library.Library
	hideNext atomic.Bool
	hidden   atomic.Uintptr // The communicator of that launch.
	launched chan struct{}
	once     sync.Once
	stopping atomic.Bool
	aborts   sync.WaitGroup
}

func (h *hasty) Queue(comm library.Comm, stream uintptr, call library.Call) error {
	if h.hideNext.Swap(false) {
		h.hidden.Store(uintptr(comm))
	}
	return h.Library.Queue(comm, stream, call)
}

func (h *hasty) State(comm library.Comm) error {
	err := h.Library.State(comm)
	if h.hidden.Load() != uintptr(comm) || errors.Is(err, library.ErrInProgress) {
		return err
	}
	h.once.Do(func() { close(h.launched) })
	return library.ErrInProgress
}

func (h *hasty) Abort(comm library.Comm) error {
	h.aborts.Go(func() {
		time.Sleep(300 * time.Millisecond) // Time enough for a call that does not wait to return.
		h.stopping.Store(true)
		_ = h.Library.Abort(comm)
	})
	return nil
}

func TestAFailedCallOutlastsAKernelThatItNeverSaw(t *testing.T) {
	nccltest.Run(t, 1, func(t *testing.T, _ collective.Config) {
		lib := &hasty{launched: make(chan struct{})}
		must(t, nccl.Wrap(func(inner library.Library) library.Library {
			lib.Library = inner
			return lib
		}))
		t.Cleanup(lib.aborts.Wait)
		a, _ := pair(t)
		lib.hideNext.Store(true)
		cancel, outcome := begin(t, a, nccl.Launching, a.Barrier)
		<-lib.launched
		cancel()
		refused(t, <-outcome, context.Canceled)
		if !lib.stopping.Load() {
			t.Error("the call returned while its kernel ran")
		}
	})
}
