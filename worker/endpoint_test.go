package worker

import (
	"reflect"
	"testing"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/transport/rdma"
)

func TestWhatTheNodeFoundFillsInTheOptionsOfRDMA(t *testing.T) {
	nearest := []string{"mlx5_3"}
	hopper, ampere := &pb.Gpu{ComputeCapability: "9.0"}, &pb.Gpu{ComputeCapability: "8.0"}
	for name, c := range map[string]struct {
		gpus        []*pb.Gpu
		given, want rdma.Options
	}{
		"nothing is given":  {[]*pb.Gpu{hopper, hopper}, rdma.Options{}, rdma.Options{Nearest: nearest, ComputeCapability: "9.0"}},
		"a GPU is given":    {[]*pb.Gpu{hopper, hopper}, rdma.Options{GPU: new(1)}, rdma.Options{GPU: new(1), ComputeCapability: "9.0"}},
		"the GPUs differ":   {[]*pb.Gpu{hopper, ampere}, rdma.Options{}, rdma.Options{Nearest: nearest}},
		"they are not real": {[]*pb.Gpu{{ComputeCapability: "9.0", Simulated: true}}, rdma.Options{}, rdma.Options{Nearest: nearest}},
	} {
		w := &Worker{identity: &pb.Identity{Gpus: c.gpus, Order: &pb.WorkerOrder{Nics: nearest}}}
		if got := w.completeRDMA(c.given); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
