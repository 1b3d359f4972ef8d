package rdmabackend

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/machine/gpu/sysfs"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// machineWith has two sockets. Its GPU shares a switch with mlx5_2 and mlx5_10.
func machineWith(devices string) machine {
	at := func(numa int, path string) sysfs.Place { return sysfs.Place{NUMA: numa, Path: strings.Fields(path)} }
	places := map[string]sysfs.Place{
		"mlx5_0": at(1, "pci80 root0 nic"), "mlx5_1": at(0, "pci00 root1 nic"), "efa_0": at(0, "pci00 root2 nic"),
		"mlx5_2": at(0, "pci00 root0 switch port1 nic"), "mlx5_10": at(0, "pci00 root0 switch port2 nic"),
	}
	m := machine{
		locate: func(name string) sysfs.NIC { return sysfs.NIC{Name: name, Place: places[name]} },
		gpu:    func() (sysfs.Place, bool) { return at(0, "pci00 root0 switch port0 gpu"), true },
	}
	for name := range strings.FieldsSeq(devices) {
		m.devices = append(m.devices, verbs.Listing{Name: name, InfiniBand: name != "efa_0" && name != "siw0"})
	}
	return m
}

func TestOrderOfDevices(t *testing.T) {
	const all = "rxe0 mlx5_10 mlx5_0 mlx5_1 mlx5_2 efa_0"
	for name, c := range map[string]struct {
		devices   string
		options   Options
		env       string
		automatic bool
		want      string
	}{
		"all, and software last":       {all, Options{}, "", false, "[[mlx5_0 mlx5_1 mlx5_2 mlx5_10] [rxe0]]"},
		"nearest to the GPU":           {all, Options{GPU: new(0)}, "", true, "[[mlx5_2 mlx5_10] [mlx5_1] [mlx5_0]]"},
		"the worker's list":            {all, Options{GPU: new(0), Nearest: []string{"mlx5_1", "gone"}}, "", true, "[[mlx5_1] [mlx5_0 mlx5_2 mlx5_10]]"},
		"all that the options name":    {all, Options{GPU: new(0), NICs: []string{"mlx5_2", "mlx5_0:1"}}, "KVCACHE_RDMA_NICS=mlx5_1", true, "[[mlx5_0 mlx5_2]]"},
		"the nearest of a machine's":   {all, Options{GPU: new(0)}, "KVCACHE_RDMA_NICS=mlx5_0,mlx5_1,mlx5_1", true, "[[mlx5_1] [mlx5_0]]"},
		"the variable limits a worker": {all, Options{Nearest: []string{"mlx5_2"}}, "KVCACHE_RDMA_NICS=mlx5_0", true, "[[mlx5_0]]"},
		"software that is named":       {"rxe0", Options{}, "KVCACHE_RDMA_NICS=rxe0", true, "[[rxe0]]"},
		"software that is only near":   {"rxe0 siw0", Options{Nearest: []string{"rxe0"}}, "", true, "unavailable: the only RDMA devices are software (rxe0)"},
		"none":                         {"", Options{NICs: []string{"mlx5_0"}}, "", false, "unavailable: no RDMA device: load"},
		"none with our transport":      {"efa_0 siw0", Options{}, "", false, "unavailable: no RDMA device speaks InfiniBand or RoCE (there is efa_0, siw0)"},
		"a misspelt name":              {"mlx5_0", Options{}, "KVCACHE_RDMA_NICS=mlx5-0", true, "rdma: KVCACHE_RDMA_NICS names mlx5-0, but the InfiniBand and RoCE devices here are mlx5_0"},
	} {
		s, err := resolve(c.options, environment(c.env))
		must(t, err)
		tiers, err := machineWith(c.devices).tiers(&s, c.automatic)
		got := fmt.Sprint(tiers)
		if errors.Is(err, errors.ErrUnsupported) {
			got = "unavailable: " + err.Error()
		} else if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
