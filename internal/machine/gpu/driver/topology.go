//go:build linux && cgo

package driver

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster/muster/internal/machine/gpu/sysfs"
	"github.com/muster/muster/placement"
)

var ancestorWords = map[nvml.GpuTopologyLevel]string{
	nvml.TOPOLOGY_INTERNAL: "PIX", nvml.TOPOLOGY_SINGLE: "PIX", nvml.TOPOLOGY_MULTIPLE: "PXB",
	nvml.TOPOLOGY_HOSTBRIDGE: "PHB", nvml.TOPOLOGY_NODE: "NODE", nvml.TOPOLOGY_SYSTEM: "SYS",
}

// A wired is a GPU and what it is plugged into.
type wired struct {
	opened
	place sysfs.Place
	// direct counts its active NVLinks by the address of the GPU at the other end.
	direct map[string]int
	// switched counts the others. They are known by that alone, since an NVSwitch
	// has no address in a virtual machine or when it is in another chassis.
	switched int
}

// trace returns the wiring of some of the installed GPUs. A query that fails makes a path look longer, and no more.
func trace(listed, installed []opened, sys sysfs.Root) (wiring placement.Wiring) {
	if len(listed) == 0 {
		return wiring
	}
	nics := sys.NICs()
	for _, n := range nics {
		wiring.NICs = append(wiring.NICs, n.Name)
	}
	gpus := make([]wired, len(listed))
	rows := make([][]string, len(listed))
	for i, o := range listed {
		gpus[i] = inspect(o, installed, sys)
		for j := range i { // Each pair is asked once, so that the matrix is symmetric whatever fails.
			word := gpuLink(gpus[j], gpus[i])
			rows[i], rows[j] = append(rows[i], word), append(rows[j], word)
		}
		rows[i] = append(rows[i], "X")
	}
	for i, row := range rows {
		for _, n := range nics {
			row = append(row, sysfs.Link(gpus[i].place, n.Place))
		}
		wiring.Matrix = append(wiring.Matrix, strings.Join(row, " "))
	}
	return wiring
}

func inspect(o opened, installed []opened, sys sysfs.Root) wired {
	w := wired{opened: o, place: sysfs.Place{NUMA: sysfs.NoNUMA}, direct: map[string]int{}}
	if o.address != "" {
		w.place = sys.PCI(o.address)
	}
	if o.handle == nil {
		return w
	}
	// Where sysfs knows the GPU its word stands, since the NICs' NUMA nodes come from there too.
	if len(w.place.Path) == 0 {
		if nodes, ret := o.handle.GetMemoryAffinity(bits.UintSize, nvml.AFFINITY_SCOPE_NODE); ret == nvml.SUCCESS && bits.OnesCount(nodes[0]) == 1 {
			w.place.NUMA = bits.TrailingZeros(nodes[0])
		}
	}
	for link := range nvml.NVLINK_MAX_LINKS {
		if state, ret := o.handle.GetNvLinkState(link); ret != nvml.SUCCESS || state != nvml.FEATURE_ENABLED {
			continue
		}
		pci, ret := o.handle.GetNvLinkRemotePciInfo(link)
		if far := pciAddress(pci); ret == nvml.SUCCESS && slices.ContainsFunc(installed, func(o opened) bool { return o.address == far }) {
			w.direct[far]++
		} else {
			w.switched++
		}
	}
	return w
}

func gpuLink(a, b wired) string {
	if a.handle == nil || b.handle == nil {
		return sysfs.Link(a.place, b.place)
	}
	links := min(a.direct[b.address], b.direct[a.address])
	if switched := min(a.switched, b.switched); switched > 0 && links == 0 {
		// Those links may as well lead to CPUs, to GPUs that a container hides, or into a fabric that is down.
		if status, ret := a.handle.GetP2PStatus(b.handle, nvml.P2P_CAPS_INDEX_NVLINK); ret == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
			links = switched
		}
	}
	if links > 0 {
		return "NV" + strconv.Itoa(links)
	}
	if level, ret := a.handle.GetTopologyCommonAncestor(b.handle); ret == nvml.SUCCESS && ancestorWords[level] != "" {
		return ancestorWords[level]
	}
	return sysfs.Link(a.place, b.place)
}
