//go:build linux && cgo

package driver

import (
	"reflect"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster/muster/internal/machine/gpu"
)

func TestDiscoveryGivesWhatSimulatedMachinesLoad(t *testing.T) {
	for _, name := range gpu.Machines() {
		t.Run(name, func(t *testing.T) {
			want, _ := gpu.SimulatedWiring(name)
			f := fixtures[name](t)
			check := func(how string) {
				if machine, err := f.discover(); err != nil || !reflect.DeepEqual(machine.Wiring, want) {
					t.Errorf("%s: got %v, %v:\n%s", how, err, machine.Wiring.NICs, strings.Join(machine.Wiring.Matrix, "\n"))
				}
			}
			check("with ancestors from NVML")
			for _, d := range f.gpus {
				d.GetTopologyCommonAncestorFunc = func(nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) { return 0, nvml.ERROR_NOT_SUPPORTED }
			}
			check("with ancestors from sysfs")
		})
	}
}

func TestWiringOfOddMachines(t *testing.T) {
	for name, c := range map[string]struct {
		base    func(*testing.T) *fixture
		change  func(*fixture)
		visible string
		want    string // The NICs, and then each row.
	}{
		"a subset keeps its own rows and columns": {
			fixtures["nvlink-pairs"], func(*fixture) {}, "5,0,4",
			"mlx5_0 mlx5_1 | X SYS SYS PHB SYS | SYS X NV12 SYS PHB | SYS NV12 X SYS PHB",
		},
		"nothing is supported, and there is no sysfs": {dgx, func(*fixture) {}, "0,1", " | X SYS | SYS X"},
		"NVML knows the ancestors, and there is no sysfs": {
			dgx, func(f *fixture) { f.ancestors(nvml.TOPOLOGY_HOSTBRIDGE, nvml.TOPOLOGY_MULTIPLE) }, "0,1,2", " | X PHB PXB | PHB X PXB | PXB PXB X",
		},
		"only NVML knows the GPU's NUMA node": {dgx, func(f *fixture) {
			f.gpus[0].GetMemoryAffinityFunc = func(int, nvml.AffinityScope) ([]uint, nvml.Return) { return []uint{1 << 1}, nvml.SUCCESS }
			f.rdma("a0", f.plug(0, "00 00:01.0"), active)
			f.rdma("a1", f.plug(1, "80 80:01.0"), active)
		}, "0", "a0 a1 | X SYS NODE"},
		"the fabric is down for one GPU, and another has lost links": {fixtures["nvswitch"], func(f *fixture) {
			f.peerStatus(0, nvml.P2P_STATUS_NOT_SUPPORTED)
			f.nvlinks(2, 16, -1)
			f.sysfs = f.t.TempDir()
		}, "0,1,2", " | X NODE NODE | NODE X NV16 | NODE NV16 X"},
		"a lost GPU has a row": {fixtures["nvlink-pairs"], func(f *fixture) { f.unopenable(1, nvml.ERROR_GPU_IS_LOST) }, "0,1",
			"mlx5_0 mlx5_1 | X SYS PHB SYS | SYS X SYS SYS",
		},
		"no NUMA, and NICs in order of number": {dgx, func(f *fixture) {
			f.plugGPU(0, -1, "00 00:05.0")
			f.rdma("mlx5_10", f.plug(-1, "00 00:06.0"), active)
			f.rdma("mlx5_2", f.plug(-1, "80 80:01.0"), active)
		}, "0", "mlx5_2 mlx5_10 | X NODE PHB"},
		"a virtual machine with one host bridge for two NUMA nodes": {dgx, func(f *fixture) {
			f.plugGPU(0, 1, "00 00:05.0")
			f.rdma("efa_0", f.plug(0, "00 00:06.0"), active)
			f.rdma("efa_1", f.plug(1, "00 00:07.0"), active)
		}, "0", "efa_0 efa_1 | X SYS PHB"},
		"only software NICs": {dgx, func(f *fixture) {
			f.plugGPU(0, -1, "00 00:05.0")
			f.rdma("rxe0", "devices/virtual", active)
			f.write(f.rdma("rxe1", f.plug(-1, "00 00:06.0"), active)+"/parent", "eth0")
		}, "0", "rxe0 rxe1 | X SYS SYS"},
	} {
		t.Run(name, func(t *testing.T) {
			f := c.base(t)
			c.change(f)
			machine, err := f.discover(c.visible)
			if got := strings.Join(machine.Wiring.NICs, " ") + " | " + strings.Join(machine.Wiring.Matrix, " | "); err != nil || got != c.want {
				t.Errorf("got %q, %v, want %q", got, err, c.want)
			}
		})
	}
}
