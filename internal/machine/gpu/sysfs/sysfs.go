// Package sysfs tells where GPUs and RDMA devices are plugged in, and how far apart they are.
package sysfs

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Root is the folder at which sysfs is mounted. What cannot be read there counts as unknown.
type Root string

// NoNUMA stands for an unknown NUMA node.
const NoNUMA = -1

// A Place is where a device is plugged in.
type Place struct {
	// Path leads from a host bridge to the device. It is empty for one that is on no PCI bus.
	Path []string
	NUMA int
}

// A NIC is an RDMA device.
type NIC struct {
	Name string
	Place
}

// locate returns the place of the PCI device that a link in sysfs leads to.
func (s Root) locate(link ...string) Place {
	p := Place{NUMA: NoNUMA}
	dir, err := filepath.EvalSymlinks(filepath.Join(string(s), filepath.Join(link...)))
	if err != nil {
		return p
	}
	steps := strings.Split(dir, "/")
	if bridge := slices.IndexFunc(steps, hostBridge.MatchString); bridge >= 0 {
		p.Path = steps[bridge:]
	}
	if node, err := strconv.Atoi(attribute(dir, "numa_node")); err == nil {
		p.NUMA = node
	}
	return p
}

var hostBridge = regexp.MustCompile(`^pci[0-9a-f]+:[0-9a-f]+$`)

const class = "class/infiniband"

// PCI returns the place of the device with an address such as 0000:3b:00.0.
func (s Root) PCI(address string) Place {
	return s.locate("bus/pci/devices", strings.ToLower(address))
}

// NIC returns the RDMA device of that name.
func (s Root) NIC(name string) NIC {
	// Some kernels put rxe below the Ethernet card that it runs on, which it names as its parent.
	if at := s.locate(class, name, "device"); len(at.Path) > 0 && attribute(string(s), class, name, "parent") == "" {
		return NIC{name, at}
	}
	return NIC{name, Place{NUMA: NoNUMA}}
}

// Software reports a device that is on no PCI bus, such as rxe or siw.
func (n NIC) Software() bool { return len(n.Path) == 0 }

// NICs returns the RDMA devices that have an active port, mlx5_2 before mlx5_10.
// Software ones, such as rxe, count only where there is no other: they are
// slower than the farthest real one.
func (s Root) NICs() []NIC {
	entries, _ := os.ReadDir(filepath.Join(string(s), class)) // Most machines have none.
	var hardware, software []NIC
	for _, entry := range entries {
		name, dir := entry.Name(), filepath.Join(string(s), class, entry.Name())
		ports, _ := os.ReadDir(filepath.Join(dir, "ports"))
		if !slices.ContainsFunc(ports, func(port os.DirEntry) bool { return attribute(dir, "ports", port.Name(), "state") == "4: ACTIVE" }) {
			continue
		}
		if n := s.NIC(name); n.Software() {
			software = append(software, n)
		} else {
			hardware = append(hardware, n)
		}
	}
	if len(hardware) == 0 {
		hardware = software
	}
	slices.SortFunc(hardware, func(a, b NIC) int { return CompareNames(a.Name, b.Name) })
	return hardware
}

// CompareNames orders devices by their numbers.
func CompareNames(a, b string) int {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	return cmp.Or(strings.Compare(stem(a), stem(b)), len(a)-len(b), strings.Compare(a, b))
}

func attribute(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(data))
}

// Link returns the word of placement.Wiring for the path between two devices.
func Link(a, b Place) string {
	shared := 0
	for shared < min(len(a.Path), len(b.Path)) && a.Path[shared] == b.Path[shared] {
		shared++
	}
	switch {
	// A virtual machine may show the devices of all its NUMA nodes on one host bridge.
	case a.NUMA != b.NUMA && a.NUMA != NoNUMA && b.NUMA != NoNUMA:
		return "SYS"
	// Below the switch that they share, each has only a port and itself.
	case shared > 1 && max(len(a.Path), len(b.Path))-shared <= 2:
		return "PIX"
	case shared > 1:
		return "PXB"
	case shared == 1:
		return "PHB"
	// A machine without NUMA gives every device -1.
	case a.NUMA == b.NUMA && (a.NUMA != NoNUMA || len(a.Path) > 0 && len(b.Path) > 0):
		return "NODE"
	}
	return "SYS"
}

// Distance orders the results of [Link], from 0 for the shortest path.
func Distance(a, b Place) int {
	return slices.Index([]string{"PIX", "PXB", "PHB", "NODE", "SYS"}, Link(a, b))
}
