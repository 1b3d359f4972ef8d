//go:build linux && cgo

package driver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/dgxa100"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/machine/gpu"
)

// A fixture is a machine with eight GPUs, as a mock of NVML and a sysfs tree show it.
type fixture struct {
	t     *testing.T
	lib   *server.Server
	gpus  []*server.Device
	sysfs string
}

// dgx returns healthy GPUs of which NVML knows no topology, and an empty sysfs.
func dgx(t *testing.T) *fixture {
	f := &fixture{t: t, lib: dgxa100.New(), sysfs: t.TempDir()}
	const unsupported = nvml.ERROR_NOT_SUPPORTED
	for i, device := range f.lib.Devices {
		d := device.(*server.Device)
		f.gpus = append(f.gpus, d)
		f.address(i, nvml.PciInfo{Bus: uint32(0x10 * (i + 1))})
		d.GetTotalEccErrorsFunc = func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) { return 0, nvml.SUCCESS }
		d.GetFieldValuesFunc = func([]nvml.FieldValue) nvml.Return { return unsupported }
		d.GetMemoryAffinityFunc = func(int, nvml.AffinityScope) ([]uint, nvml.Return) { return nil, unsupported }
		d.GetNvLinkStateFunc = func(int) (nvml.EnableState, nvml.Return) { return 0, unsupported }
		d.GetTopologyCommonAncestorFunc = func(nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) { return 0, unsupported }
		f.peerStatus(i, nvml.P2P_STATUS_NOT_SUPPORTED)
	}
	return f
}

// discover takes at most one value of CUDA_VISIBLE_DEVICES.
func (f *fixture) discover(visible ...string) (gpu.Machine, error) {
	config := Config{Sysfs: f.sysfs, Log: zap.NewNop()}
	if len(visible) > 0 {
		config.Visible = &visible[0]
	}
	return discover(f.lib, config)
}

func (f *fixture) address(i int, at nvml.PciInfo) {
	f.gpus[i].GetPciInfoFunc = func() (nvml.PciInfo, nvml.Return) { return at, nvml.SUCCESS }
}

func (f *fixture) peerStatus(i int, status nvml.GpuP2PStatus) {
	f.gpus[i].GetP2PStatusFunc = func(nvml.Device, nvml.GpuP2PCapsIndex) (nvml.GpuP2PStatus, nvml.Return) { return status, nvml.SUCCESS }
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) write(path, value string) {
	path = filepath.Join(f.sysfs, path)
	f.must(os.MkdirAll(filepath.Dir(path), 0o700))
	f.must(os.WriteFile(path, []byte(value+"\n"), 0o600))
}

// symlink makes a relative link, as the kernel does.
func (f *fixture) symlink(path, target string) {
	relative, err := filepath.Rel(filepath.Dir(path), target)
	f.must(err)
	f.must(os.MkdirAll(filepath.Join(f.sysfs, filepath.Dir(path)), 0o700))
	f.must(os.Symlink(relative, filepath.Join(f.sysfs, path)))
}

// plug adds a PCI device, and returns its folder. Its route is a host bridge's bus and then each device on the way.
func (f *fixture) plug(numa int, route string) string {
	dir := "devices/pci0000:" + strings.ReplaceAll(route, " ", "/0000:")
	f.write(dir+"/numa_node", fmt.Sprint(numa))
	f.symlink("bus/pci/devices/"+filepath.Base(dir), dir)
	return dir
}

func (f *fixture) plugGPU(i, numa int, route string) {
	var at nvml.PciInfo
	_, err := fmt.Sscanf(filepath.Base(f.plug(numa, route)), "%x:%x:%x.0", &at.Domain, &at.Bus, &at.Device)
	f.must(err)
	f.address(i, at)
}

// rdma adds an RDMA device to the device in a folder.
func (f *fixture) rdma(name, parent string, ports ...string) string {
	dir := parent + "/infiniband/" + name
	for i, state := range ports {
		f.write(fmt.Sprintf("%s/ports/%d/state", dir, i+1), state)
	}
	if parent != "devices/virtual" {
		f.symlink(dir+"/device", parent)
	}
	f.symlink("class/infiniband/"+name, dir)
	return dir
}

const active, down = "4: ACTIVE", "1: DOWN"

// nvlinks gives a GPU so many active links, and one that is down. They lead to a GPU, or for -1 to where NVML cannot tell.
func (f *fixture) nvlinks(i, count, peer int) {
	f.gpus[i].GetNvLinkStateFunc = func(link int) (nvml.EnableState, nvml.Return) {
		if link < count {
			return nvml.FEATURE_ENABLED, nvml.SUCCESS
		} else if link == count {
			return nvml.FEATURE_DISABLED, nvml.SUCCESS
		}
		return 0, nvml.ERROR_INVALID_ARGUMENT
	}
	f.gpus[i].GetNvLinkRemotePciInfoFunc = func(link int) (nvml.PciInfo, nvml.Return) {
		if peer >= 0 {
			return f.gpus[peer].GetPciInfo()
		} else if link%2 == 0 {
			return nvml.PciInfo{Domain: 0xffffffff, Bus: 0xff, Device: 0xff}, nvml.SUCCESS
		}
		return nvml.PciInfo{}, nvml.ERROR_NOT_SUPPORTED
	}
}

// ancestors has NVML give the common ancestor of GPUs that are in the same two, the same four, or neither.
func (f *fixture) ancestors(two, four nvml.GpuTopologyLevel) {
	for i, d := range f.gpus {
		d.GetTopologyCommonAncestorFunc = func(other nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) {
			switch j := other.(*server.Device).Index; {
			case i/2 == j/2:
				return two, nvml.SUCCESS
			case i/4 == j/4:
				return four, nvml.SUCCESS
			}
			return nvml.TOPOLOGY_SYSTEM, nvml.SUCCESS
		}
	}
}

// fixtures builds the machines of gpu.Machines.
var fixtures = map[string]func(*testing.T) *fixture{
	"nvswitch": func(t *testing.T) *fixture {
		f := dgx(t)
		f.ancestors(nvml.TOPOLOGY_NODE, nvml.TOPOLOGY_NODE)
		for i := range f.gpus {
			on := func(route string) string {
				return strings.ReplaceAll("#0 #0:01.0 #1:00.0 "+route, "#", fmt.Sprint(i+1))
			}
			f.plugGPU(i, i/4, on("#2:00.0 #3:00.0"))
			f.rdma(fmt.Sprint("mlx5_", i), f.plug(i/4, on("#2:01.0 #4:00.0")), active)
			f.nvlinks(i, 18, -1)
			f.peerStatus(i, nvml.P2P_STATUS_OK)
		}
		f.rdma("mlx5_8", f.plug(0, "00 00:02.0 01:00.0"), down, down)
		return f
	},
	"pcie": func(t *testing.T) *fixture {
		f := dgx(t)
		f.ancestors(nvml.TOPOLOGY_SINGLE, nvml.TOPOLOGY_MULTIPLE)
		for socket, bus := range []string{"1", "8"} {
			on := func(route string) string { return strings.ReplaceAll("#0 #0:01.0 #1:00.0 "+route, "#", bus) }
			f.plugGPU(4*socket+0, socket, on("#2:00.0 #3:00.0 #4:00.0 #5:00.0"))
			f.plugGPU(4*socket+1, socket, on("#2:00.0 #3:00.0 #4:01.0 #6:00.0"))
			f.plugGPU(4*socket+2, socket, on("#2:01.0 #7:00.0 #8:00.0 #9:00.0"))
			f.plugGPU(4*socket+3, socket, on("#2:01.0 #7:00.0 #8:01.0 #a:00.0"))
			f.rdma(fmt.Sprint("mlx5_", socket), f.plug(socket, on("#2:02.0 #b:00.0")), down, active)
		}
		f.rdma("rxe0", "devices/virtual", active)
		return f
	},
	"nvlink-pairs": func(t *testing.T) *fixture {
		f := dgx(t)
		f.ancestors(nvml.TOPOLOGY_HOSTBRIDGE, nvml.TOPOLOGY_NODE)
		for i := range f.gpus {
			f.plugGPU(i, i/4, fmt.Sprintf("%d0 %[1]d0:0%[2]d.0 %[1]d%[2]d:00.0", 1+i/2, 1+i%2))
			f.nvlinks(i, 12, i^1)
		}
		f.rdma("mlx5_0", f.plug(0, "10 10:03.0 13:00.0"), active)
		f.rdma("mlx5_1", f.plug(1, "30 30:03.0 33:00.0"), active)
		return f
	},
}

func (f *fixture) unopenable(i int, why nvml.Return) {
	open := f.lib.DeviceGetHandleByIndexFunc
	f.lib.DeviceGetHandleByIndexFunc = func(index int) (nvml.Device, nvml.Return) {
		if index == i {
			return nil, why
		}
		return open(index)
	}
}
