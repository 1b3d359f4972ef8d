package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

func TestWorkerSeesOnlyItsDevices(t *testing.T) {
	const npus = "ASCEND_RT_VISIBLE_DEVICES"
	both := Config{Resources: placement.Resources{"NPU": 4}, Machine: gpu.Machine{GPUs: gpu.Simulate("a", 2)}}
	restricted := Config{Resources: both.Resources, DeviceIDs: map[string][]string{"NPU": {"4", "5", "6", "7"}}}
	npuOrder := func(visibility pb.Program_Visibility) *pb.WorkerOrder {
		return &pb.WorkerOrder{Accelerator: "NPU", Gpus: []uint32{1}, VisibleGpus: []uint32{3, 1}, LocalRank: 1, Program: &pb.Program{Visibility: visibility}}
	}
	for name, c := range map[string]struct {
		config Config
		order  *pb.WorkerOrder
		want   string // A name alone is not set.
	}{
		"GPU": {
			both, &pb.WorkerOrder{Gpus: []uint32{0}, VisibleGpus: []uint32{1, 0}, Nics: []string{"mlx5_0", "mlx5_1"}, Program: &pb.Program{}},
			"CUDA_VISIBLE_DEVICES=1,0 MUSTER_GPUS=0 MUSTER_ACCELERATOR=GPU MUSTER_SIMULATED_GPUS=1 MUSTER_NICS=mlx5_0,mlx5_1 TPU_VISIBLE_CHIPS " + npus + "=",
		},
		"NPU beside GPUs": {
			both, npuOrder(pb.Program_INSTANCE),
			npus + "=1,3 LOCAL_RANK=0 CUDA_VISIBLE_DEVICES= MUSTER_GPUS= MUSTER_ACCELERATOR=NPU MUSTER_DEVICES=1 MUSTER_SIMULATED_GPUS",
		},
		"NPU of a few":   {restricted, npuOrder(pb.Program_INSTANCE), npus + "=5,7 MUSTER_DEVICES=1"},
		"NPU, unchanged": {restricted, npuOrder(pb.Program_UNCHANGED), npus + " CUDA_VISIBLE_DEVICES LOCAL_RANK=1"},
		"no device":      {both, &pb.WorkerOrder{Program: &pb.Program{}}, npus + "= CUDA_VISIBLE_DEVICES= MUSTER_ACCELERATOR= MUSTER_NICS= MUSTER_SIMULATED_GPUS"},
	} {
		env := map[string]string{}
		l := &launch{node: &node{Config: c.config, self: c.config.Record()}, order: c.order}
		l.showDevices(nil, func(name string, value any) { env[name] = fmt.Sprintf("%s=%v", name, value) })
		for want := range strings.FieldsSeq(c.want) {
			variable, _, isSet := strings.Cut(want, "=")
			if got := env[variable]; isSet && got != want || !isSet && got != "" {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	}
}
