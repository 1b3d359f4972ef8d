package nccl

import (
	"sync"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// A gpu is what the groups on one GPU share. Its thread makes all of NCCL's calls that
// do not block, so no two run at once. It never waits, so no group holds up another.
type gpu struct {
	*cuda.Device
	// scratch is a float32 of zero, and one to sum it into. It is never freed, since that waits for the whole GPU.
	scratch transport.DeviceMemory

	users int // Guarded by gpus. The thread runs while there are any.
	jobs  chan func()
	ended chan struct{}
}

var gpus = struct {
	sync.Mutex
	byOrdinal map[int]*gpu
}{byOrdinal: map[int]*gpu{}}

// acquireGPU returns a GPU whose thread runs until the caller releases it.
func acquireGPU(ordinal int) (*gpu, error) {
	device, err := cuda.Open(ordinal)
	if err != nil {
		return nil, err
	}
	gpus.Lock()
	defer gpus.Unlock()
	g := gpus.byOrdinal[ordinal]
	if g == nil {
		g = &gpu{Device: device}
		if g.scratch, err = device.Alloc(8); err != nil {
			return nil, err
		}
		gpus.byOrdinal[ordinal] = g
	}
	if g.users == 0 {
		g.jobs, g.ended = make(chan func()), make(chan struct{})
		started := make(chan error)
		go g.serve(started)
		if err := <-started; err != nil {
			<-g.ended
			return nil, err
		}
	}
	g.users++
	return g, nil
}

func (g *gpu) serve(started chan<- error) {
	defer close(g.ended)
	err := g.LockThread()
	if started <- err; err != nil {
		return
	}
	for job := range g.jobs {
		job()
	}
}

func (g *gpu) release() {
	gpus.Lock()
	defer gpus.Unlock()
	if g.users--; g.users == 0 {
		close(g.jobs)
		<-g.ended
	}
}

// do runs a job on the GPU's thread.
func (g *gpu) do(job func() error) error {
	outcome := make(chan error, 1)
	g.jobs <- func() { outcome <- job() }
	return <-outcome
}
