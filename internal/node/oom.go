package node

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// oomSample is how often the count of OOM kills is read. A kill is held against the workers that
// fail within one to two of these, since a large process takes many seconds to give up its memory.
const oomSample = 15 * time.Second

const probablyOOM = ", probably out of memory"

// An oomWitness says whether the kernel's OOM killer struck shortly before one worker's end.
type oomWitness struct {
	kills func() int64
	// where is what the count covers.
	where string

	mu sync.Mutex
	// older is the count before the last, but never from before the worker's start.
	older, newer int64
}

// newOOMWitness is to be called before the worker starts.
func newOOMWitness(kills func() int64, ownCgroup bool) *oomWitness {
	now := kills()
	w := &oomWitness{kills: kills, where: "on the machine", older: now, newer: now}
	if ownCgroup {
		w.where = "in the node's cgroup"
	}
	return w
}

// watch forgets old kills, until ctx ends.
func (w *oomWitness) watch(ctx context.Context) {
	for timing.Pause(ctx, oomSample) {
		w.mu.Lock()
		w.older, w.newer = w.newer, w.kills()
		w.mu.Unlock()
	}
}

// testify adds what it knows to the cause of a failure. The victim may have been another worker, or
// a child of this one, such as a data loader. A shell passes a SIGKILL on as the same exit code.
func (w *oomWitness) testify(exit *pb.Exit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case exit.Code == 0 || w.kills() <= w.older:
	case exit.Code == 128+int32(syscall.SIGKILL):
		exit.Cause += probablyOOM + ": the kernel's OOM killer had just struck " + w.where
	default:
		exit.Cause += ", soon after a process " + w.where + " ran out of memory and was killed by the kernel"
	}
}
