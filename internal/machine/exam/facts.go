package exam

import "cmp"

// Facts are what was seen of a machine, with no judgement. A part is nil if it was not read.
type Facts struct {
	System *System `json:",omitempty"`
	NVML   *NVML   `json:",omitempty"`
	CUDA   *CUDA   `json:",omitempty"`
	NCCL   *NCCL   `json:",omitempty"`
	RDMA   *RDMA   `json:",omitempty"`
}

// Add takes the parts that more has.
func (f *Facts) Add(more Facts) {
	*f = Facts{cmp.Or(more.System, f.System), cmp.Or(more.NVML, f.NVML), cmp.Or(more.CUDA, f.CUDA), cmp.Or(more.NCCL, f.NCCL), cmp.Or(more.RDMA, f.RDMA)}
}

// System is what the kernel says. A number that could not be read is -1.
type System struct {
	OS string
	// OpenFiles is the soft limit that a worker starts with.
	OpenFiles int64
	// SharedMemory and Disk are the bytes that are free in /dev/shm and in the node's data folder.
	SharedMemory, Disk int64
	PtraceScope        int
	// NVIDIADevices says that there are device files of NVIDIA's driver, and PeerMemory that a module gives NICs GPU memory.
	NVIDIADevices, PeerMemory bool
	// NICs are the RDMA devices in sysfs, which libibverbs may or may not find.
	NICs []string
}

// NVML is what NVIDIA's management library says.
type NVML struct {
	// Unasked says that there is no node command to ask.
	Unasked bool
	// Absent says that Error is only for want of a driver.
	Absent bool
	Error  string
	// CUDA is the newest version that the driver runs.
	Driver, Version, CUDA string
	// Models has an entry for each GPU, and Faults for each one that is unfit for work.
	Models, Faults []string
}

// CUDA is what the driver's library says, short of making a context, which would take memory from running jobs.
type CUDA struct {
	Error string
	// DMABuf counts those of the GPUs that can export a dma-buf.
	GPUs, DMABuf int
}

// NCCL is the library that a worker would load.
type NCCL struct {
	Version, Error string
	// Absent says that Error is only for want of a library, and that none was named.
	Absent bool
}

// RDMA is what libibverbs says.
type RDMA struct {
	Ports []Port
	// Unused is why an endpoint would not take rdma unasked. With Mistake, it would not open at all.
	Unused  string
	Mistake bool
	// Memlock is how many bytes may be pinned, or -1 for any number.
	Memlock int64
}

// A Port is one of an RDMA device.
type Port struct {
	Name string
	// Trouble says why the port is of no use, and the cure. The rest may then be zero.
	Trouble  string
	Ethernet bool
	MTU      int
	// GID is the index of the best one, and Kind its kind, such as "RoCE v2, IPv4".
	GID      int
	Kind     string
	Routable bool
}

// SurveyRDMA is set by the rdma back end, whose binding only the packages of transport may import.
var SurveyRDMA func() RDMA
