package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/worker/internal/owner"
)

// ErrNotWorker reports a process that no node has started.
var ErrNotWorker = errors.New("this process is not a Muster worker")

// A Worker says who this worker is, and owns what must end with it. It is safe for concurrent use.
type Worker struct {
	setting  attach.Setting
	identity *pb.Identity
	keys     *auth.Keys
	owner    owner.Owner
	meter    *meter.Meter
	// handlers holds an contract.Handler for each type of request, by its name.
	handlers sync.Map
	// caching is set while an engine from StartCache runs.
	caching atomic.Bool
}

// A GPU is a device of the worker's bundle.
type GPU struct {
	// Index is the node's number for it, not this process's: see [Worker.OwnGPU].
	Index       int
	UUID, Model string
	// Memory is in bytes.
	Memory uint64
	// Simulated means that there is no such device: the node was started with --simulate-gpus.
	Simulated bool
}

// Attach returns the worker that this process belongs to. It is for the commands
// of a job, and their descendants; an actor is given its Worker. Close it when done.
func Attach(ctx context.Context) (*Worker, error) {
	setting := attach.From(ctx)
	if setting.Socket == "" {
		return nil, fmt.Errorf("%w: start it with `muster run`, or from a job file", ErrNotWorker)
	}
	identity, err := setting.Identity(ctx)
	if err != nil {
		return nil, err
	}
	keys, err := auth.NewKeys([]byte(identity.Token))
	if err != nil {
		return nil, err
	}
	w := &Worker{setting: setting, identity: identity, keys: keys, meter: setting.Meter()}
	return w, w.OnStop(func() error { // It comes last, when the endpoints have closed.
		w.meter.Flush()
		return nil
	})
}

// Role returns the worker's role in its job, or the kind of its actor. Peers know
// the actors of a named spawn by that name instead; see [Worker.Self].
func (w *Worker) Role() string { return w.identity.Order.Role }

// Instance returns which of its role's instances the worker is in. It is 0 for an actor.
func (w *Worker) Instance() int { return int(w.identity.Order.Instance) }

// Rank returns the worker's place in its instance, or among the actors of its spawn.
func (w *Worker) Rank() int { return int(w.identity.Order.Rank) }

// WorldSize returns the number of ranks.
func (w *Worker) WorldSize() int { return int(w.identity.Order.WorldSize) }

// Bundle returns the index of the worker's bundle in its group.
func (w *Worker) Bundle() int { return int(w.identity.Order.Bundle) }

// Node returns the name of the worker's node.
func (w *Worker) Node() string { return w.identity.Node }

// Generation is 1 at first, and grows with each restart. A worker on a node that
// is cut off runs on beside its replacement, so use it to fence outside writes.
func (w *Worker) Generation() uint64 { return w.identity.Order.Id.Generation }

// GPUs returns the devices of the worker's bundle.
func (w *Worker) GPUs() []GPU {
	var gpus []GPU
	for _, gpu := range w.identity.Gpus {
		gpus = append(gpus, GPU{Index: int(gpu.Index), UUID: gpu.Uuid, Model: gpu.Model, Memory: gpu.Memory, Simulated: gpu.Simulated})
	}
	return gpus
}

// OwnGPU returns the CUDA index, in this process, of the worker's first GPU. It is nil if the worker
// has none, or a simulated one, whose tensors belong in host memory.
func (w *Worker) OwnGPU() (*int, error) { return ownOrdinal(w.GPUs()) }

// ownOrdinal returns cuda:LOCAL_RANK, or nil without a real GPU. A GPU's Index is the node's number for it, and would not do.
func ownOrdinal(gpus []GPU) (*int, error) {
	if len(gpus) == 0 || gpus[0].Simulated {
		return nil, nil
	}
	ordinal, err := strconv.Atoi(os.Getenv("LOCAL_RANK"))
	if err != nil {
		return nil, fmt.Errorf("LOCAL_RANK is %q, and does not say which GPU is this process's; keep the worker's environment, or name the GPU yourself", os.Getenv("LOCAL_RANK"))
	}
	return &ordinal, nil
}

// Devices returns the kind of accelerator that the worker's bundle holds, such as
// "GPU" or "NPU", and the node's indices of its devices. Both are empty if it holds none.
func (w *Worker) Devices() (accelerator string, indices []int) {
	for _, index := range w.identity.Order.Gpus {
		accelerator, indices = cmp.Or(w.identity.Order.Accelerator, placement.GPU), append(indices, int(index))
	}
	return accelerator, indices
}

// NICs returns the names of the RDMA devices that are nearest to the worker's GPUs, such as mlx5_0.
func (w *Worker) NICs() []string { return slices.Clone(w.identity.Order.Nics) }

// String returns a text such as "decoder rank 1 on node b".
func (w *Worker) String() string {
	return fmt.Sprintf("%v on node %s", Peer{w.Role(), w.Instance(), w.Rank()}, w.Node())
}

// OnStop has closer called when the actor stops or the worker is closed, before
// what was opened or given earlier. If that is past, it calls closer at once and fails.
func (w *Worker) OnStop(closer func() error) error { return w.owner.Own(closer) }

// Close closes the worker's endpoints, and calls what was given to OnStop. An actor's Worker is closed for it.
func (w *Worker) Close() error { return w.owner.Close() }

// measure has an endpoint or a group count what it moves for this worker.
func (w *Worker) measure(mover any) {
	if metered, ok := mover.(meter.Metered); ok {
		metered.UseMeter(w.meter)
	}
}

func (w *Worker) ports() ports.Range {
	return ports.Range{First: int(w.identity.FirstPort), Last: int(w.identity.LastPort)}
}
