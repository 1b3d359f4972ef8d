// Command fleet joins many simulated nodes to a head, over one connection. They hold bundles, and run no workers.
// The first stands in for a node with real GPUs: it has made-up readings, and a fault.
//
//	fleet HEAD NODES
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"go.uber.org/zap"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/node"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: fleet HEAD NODES")
	}
	ctx, times := context.Background(), timing.Default()
	dialer := mux.Dialer{Network: mux.OS{}, Keys: must(auth.NewKeys([]byte(must(auth.FindToken("")))))}
	system := link.NewSystem(zap.NewNop(), times.Link)
	leader := system.Open(must(dialer.Dial(ctx, os.Args[1], mux.Link)))
	must(contract.Hail(ctx, leader, &pb.Node{}))
	ended := make(chan error)
	for i := range must(strconv.Atoi(os.Args[2])) {
		name := fmt.Sprintf("sim-%04d", i)
		self := node.Config{Name: name, Machine: gpu.Machine{GPUs: gpu.Simulate(name, 8)}, Resources: placement.Resources{placement.CPU: 128}}.Record()
		self.Generation, self.Address = contract.NewGeneration(), "127.0.0.1:1"
		telemetry := &pb.NodeTelemetry{}
		if i == 0 {
			telemetry.Gpus = feign(self.Gpus)
		}
		tree := must(actors.StartNode(system, contract.NodeConfig{
			Self: self, Timeouts: times.Shared(), Welcomed: func([]string) {}, Fatal: func(err error) { ended <- err },
			Telemetry: func() *pb.NodeTelemetry { return telemetry },
		}))
		go func() { ended <- tree.Follow(leader) }()
	}
	log.Fatal(<-ended)
}

func feign(gpus []*pb.Gpu) (readings []*pb.GpuReading) {
	for i, device := range gpus {
		device.Simulated, device.Model, device.Memory = false, "test double", 80<<30
		readings = append(readings, &pb.GpuReading{
			Index: device.Index, Utilization: new(1 - float64(i)/8), MemoryUsed: new(uint64(i) * 10 << 30), Celsius: new(60.0), Watts: new(400.0),
		})
	}
	gpus[7].Fault = "Xid 79"
	return readings
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
