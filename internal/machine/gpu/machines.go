package gpu

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/placement"
)

// machines are the wirings that simulated nodes can have by name. The tests of
// package driver hold each to what discovery makes of such a machine.
var machines = map[string]placement.Wiring{
	// Every GPU reaches every other through NVSwitches, and shares a PCIe switch with a NIC of its own.
	"nvswitch": {
		NICs: []string{"mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3", "mlx5_4", "mlx5_5", "mlx5_6", "mlx5_7"},
		Matrix: []string{
			"X NV18 NV18 NV18 NV18 NV18 NV18 NV18 PIX NODE NODE NODE SYS SYS SYS SYS",
			"NV18 X NV18 NV18 NV18 NV18 NV18 NV18 NODE PIX NODE NODE SYS SYS SYS SYS",
			"NV18 NV18 X NV18 NV18 NV18 NV18 NV18 NODE NODE PIX NODE SYS SYS SYS SYS",
			"NV18 NV18 NV18 X NV18 NV18 NV18 NV18 NODE NODE NODE PIX SYS SYS SYS SYS",
			"NV18 NV18 NV18 NV18 X NV18 NV18 NV18 SYS SYS SYS SYS PIX NODE NODE NODE",
			"NV18 NV18 NV18 NV18 NV18 X NV18 NV18 SYS SYS SYS SYS NODE PIX NODE NODE",
			"NV18 NV18 NV18 NV18 NV18 NV18 X NV18 SYS SYS SYS SYS NODE NODE PIX NODE",
			"NV18 NV18 NV18 NV18 NV18 NV18 NV18 X SYS SYS SYS SYS NODE NODE NODE PIX",
		},
	},
	// Each of two sockets has a PCIe switch with a NIC and two more switches on it, and two GPUs on each of those.
	"pcie": {
		NICs: []string{"mlx5_0", "mlx5_1"},
		Matrix: []string{
			"X PIX PXB PXB SYS SYS SYS SYS PXB SYS",
			"PIX X PXB PXB SYS SYS SYS SYS PXB SYS",
			"PXB PXB X PIX SYS SYS SYS SYS PXB SYS",
			"PXB PXB PIX X SYS SYS SYS SYS PXB SYS",
			"SYS SYS SYS SYS X PIX PXB PXB SYS PXB",
			"SYS SYS SYS SYS PIX X PXB PXB SYS PXB",
			"SYS SYS SYS SYS PXB PXB X PIX SYS PXB",
			"SYS SYS SYS SYS PXB PXB PIX X SYS PXB",
		},
	},
	// Bridges join the GPUs in pairs. Each of two sockets has two pairs, and a NIC on the host bridge of the first.
	"nvlink-pairs": {
		NICs: []string{"mlx5_0", "mlx5_1"},
		Matrix: []string{
			"X NV12 NODE NODE SYS SYS SYS SYS PHB SYS",
			"NV12 X NODE NODE SYS SYS SYS SYS PHB SYS",
			"NODE NODE X NV12 SYS SYS SYS SYS NODE SYS",
			"NODE NODE NV12 X SYS SYS SYS SYS NODE SYS",
			"SYS SYS SYS SYS X NV12 NODE NODE SYS PHB",
			"SYS SYS SYS SYS NV12 X NODE NODE SYS PHB",
			"SYS SYS SYS SYS NODE NODE X NV12 SYS NODE",
			"SYS SYS SYS SYS NODE NODE NV12 X SYS NODE",
		},
	},
}

// Machines returns the names that [SimulatedWiring] knows.
func Machines() []string { return slices.Sorted(maps.Keys(machines)) }

// SimulatedWiring returns the wiring of one of [Machines], or else the one in the
// file of that name. The machine has a GPU for each row of the matrix.
func SimulatedWiring(machine string) (placement.Wiring, error) {
	if wiring, known := machines[machine]; known {
		return placement.Wiring{NICs: slices.Clone(wiring.NICs), Matrix: slices.Clone(wiring.Matrix)}, nil
	}
	data, err := yamlfile.ReadFile(machine)
	if errors.Is(err, fs.ErrNotExist) {
		return placement.Wiring{}, yamlfile.Invalidf("%s is neither a file nor a known machine; %s", yamlfile.Quote(machine), yamlfile.Suggest(machine, Machines(), "machines"))
	} else if err != nil {
		return placement.Wiring{}, err
	}
	return placement.ParseWiring(machine, data)
}
