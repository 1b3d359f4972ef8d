package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/node"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

const (
	gpusPerNode = 8
	// redial is the longest that a real node waits between attempts.
	redial = 500 * time.Millisecond
)

// A fleet is simulated nodes that live and die together. They give one port as their own, which refuses once they are dead.
type fleet struct {
	names []string
	port  net.Listener
	// welcomes counts each time that a leader has admitted one of them.
	welcomes atomic.Int64
	trees    []contract.Node
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// startFleet starts the nodes that have these numbers, so many on each connection.
func startFleet(head string, numbers []int, share int) *fleet {
	life, stop := context.WithCancel(ctx)
	f := &fleet{port: get(net.Listen("tcp", "127.0.0.1:0")), stop: stop}
	f.running.Go(func() {
		for conn, err := f.port.Accept(); err == nil; conn, err = f.port.Accept() {
			conn.Close()
		}
	})
	for numbers := range slices.Chunk(numbers, share) {
		system, first := link.NewSystem(zap.NewNop(), timing.Default().Link), len(f.trees)
		for _, number := range numbers {
			f.add(system, number)
		}
		trees := f.trees[first:]
		f.running.Go(func() { follow(life, system, head, trees) })
	}
	return f
}

func (f *fleet) add(system *link.System, number int) {
	name := fmt.Sprintf("sim-%05d", number)
	self := node.Config{
		Name: name, Machine: gpu.Machine{GPUs: gpu.Simulate(name, gpusPerNode), Wiring: get(gpu.SimulatedWiring("nvswitch"))},
		Resources: placement.Resources{placement.CPU: 256, placement.Memory: 2 << 40},
		Labels:    map[string]string{"zone": fmt.Sprint("z", number/4000), "rack": fmt.Sprint("r", number/20)},
	}.Record()
	self.Generation, self.Address = contract.NewGeneration(), f.port.Addr().String()
	f.names = append(f.names, name)
	f.trees = append(f.trees, get(actors.StartNode(system, contract.NodeConfig{
		Self: self, Timeouts: timing.Default().Shared(), Welcomed: func([]string) { f.welcomes.Add(1) }, Fatal: must,
	})))
}

// follow keeps some nodes registered over one connection.
func follow(life context.Context, system *link.System, head string, trees []contract.Node) {
	defer system.Close()
	for more := true; more; more = timing.Pause(life, redial) {
		conn, err := mux.Dialer{Network: mux.OS{}, Keys: keys}.Dial(life, head, mux.Link)
		if err != nil {
			continue
		}
		to := system.Open(mux.CloseWith(life, conn))
		for more := true; more; more = timing.Pause(to.Context(), redial) {
			if _, err := contract.Hail(life, to, &pb.Node{}); err == nil {
				inParallel(len(trees), len(trees), func(i int) { _ = trees[i].Follow(to) }) // Whatever ends it, the cure is to try again.
			}
		}
	}
}

// kill is as kill -9 of each node, to the head.
func (f *fleet) kill() {
	f.port.Close()
	f.stop()
	f.running.Wait()
}

// close also frees what the nodes held in this process.
func (f *fleet) close() {
	f.kill()
	for _, tree := range f.trees {
		tree.Stop()
	}
}

// fleets are ten, each with every tenth node. So each has its share of the busy nodes and of the empty ones.
type fleets []*fleet

func startFleets(head string, nodes, share int) (all fleets) {
	for tenth := range 10 {
		all = append(all, startFleet(head, everyTenth(tenth, nodes), share))
	}
	return all
}

func everyTenth(first, end int) (numbers []int) {
	for number := first; number < end; number += 10 {
		numbers = append(numbers, number)
	}
	return numbers
}

// awaitWelcome waits until each node has been admitted once more since the last call.
func (all fleets) awaitWelcome() {
	for _, f := range all {
		await("the nodes to be admitted", func() bool { return f.welcomes.Load() >= int64(len(f.trees)) })
		f.welcomes.Store(0)
	}
}

func (all fleets) close() {
	for _, f := range all {
		f.kill()
	}
	for _, f := range all {
		f.close()
	}
}
