package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/worker"
)

// truth is what really runs, by the workers' own word and not the head's.
type truth struct {
	t *testing.T
	// dir has a file for each process of a job, named by its id.
	dir string

	mu     sync.Mutex
	actors map[*tenant]struct{}
	calls  map[Visit]struct{}
}

// A tenant is a live worker, and the GPUs that it uses.
type tenant struct {
	Group string
	// Bundle is -1 for the worker of a job.
	Bundle int
	Node   string
	GPUs   []int
	Share  float64
}

// Visit is the request of the simulation's actors. No two are equal.
type Visit string

func newTruth(t *testing.T) *truth {
	return &truth{t: t, dir: t.TempDir(), actors: map[*tenant]struct{}{}, calls: map[Visit]struct{}{}}
}

// kind returns a kind of actor for one group. Each keeps its GPUs for a while after it is told to stop, as a process does.
func (tr *truth) kind(group string, share float64, linger time.Duration) string {
	kind := "tenant-" + group
	worker.Register(kind, func(_ context.Context, w *worker.Worker) error {
		_, gpus := w.Devices()
		self := &tenant{group, w.Bundle(), w.Node(), gpus, share}
		tr.edit(func() { tr.actors[self] = struct{}{} })
		tr.audit()
		worker.Handle(w, func(_ context.Context, visit Visit) (tenant, error) {
			tr.edit(func() {
				if _, again := tr.calls[visit]; again {
					tr.t.Errorf("a call has run twice, the second time in %+v", *self)
				}
				tr.calls[visit] = struct{}{}
			})
			return *self, nil
		})
		return w.OnStop(func() error {
			time.Sleep(linger)
			tr.edit(func() { delete(tr.actors, self) })
			return nil
		})
	})
	return kind
}

func newVisit() Visit { return Visit(ledger.NewID()) }

// command is for the workers of jobs, which have one whole GPU each.
func (tr *truth) command() []string {
	return []string{"sh", "-c", `echo "$MUSTER_GROUP $MUSTER_NODE $CUDA_VISIBLE_DEVICES ." >"$0/$$"; exec sleep 600`, tr.dir}
}

func (tr *truth) edit(change func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	change()
}

// tenants returns workers that were all alive at one moment: that at which the files had been read.
func (tr *truth) tenants() (live []tenant) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for actor := range maps.Keys(tr.actors) {
		live = append(live, *actor)
	}
	files, err := os.ReadDir(tr.dir)
	if err != nil {
		tr.t.Error(err)
	}
	for _, file := range files {
		path := filepath.Join(tr.dir, file.Name())
		text, _ := os.ReadFile(path) // It may be empty yet.
		pid, _ := strconv.Atoi(file.Name())
		if syscall.Kill(pid, 0) != nil {
			os.Remove(path) // Before its id is given to another.
		} else if strings.HasSuffix(string(text), ".\n") {
			process := tenant{Bundle: -1, GPUs: []int{0}, Share: 1}
			if _, err := fmt.Sscan(string(text), &process.Group, &process.Node, &process.GPUs[0]); err != nil {
				tr.t.Errorf("a worker wrote %q: %v", text, err)
			}
			live = append(live, process)
		}
	}
	return live
}

// audit fails the test if the live users of a GPU have been given more than all of it.
func (tr *truth) audit() {
	live := tr.tenants()
	for _, one := range live {
		for _, gpu := range one.GPUs {
			sharers := slices.DeleteFunc(slices.Clone(live), func(other tenant) bool { return other.Node != one.Node || !slices.Contains(other.GPUs, gpu) })
			total := 0.0
			for _, sharer := range sharers {
				total += sharer.Share
			}
			if total > 1 {
				tr.t.Errorf("GPU %d of %s is in use %v times over, by %+v", gpu, one.Node, total, sharers)
				return
			}
		}
	}
}

// patrol audits for the processes, which cannot do that as they start.
func (tr *truth) patrol(ctx context.Context, _ *rand.Rand) {
	for !tr.t.Failed() && timing.Pause(ctx, 100*time.Millisecond) {
		tr.audit()
	}
}
