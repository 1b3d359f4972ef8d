package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/wording"
)

const (
	enoughMemlock      = 1 << 30
	enoughSharedMemory = 1 << 30
	enoughFiles        = 8192
	// enoughDisk is what a node may cache of shipped files, and leastDisk the largest that can be shipped.
	enoughDisk, leastDisk = 10 << 30, 2 << 30

	seeDriver   = "see what nvidia-smi and dmesg say"
	seeVerbs    = "see what `ibv_devinfo -v` and `rdma link` say"
	resetAdvice = "stop the node, reset the GPU (`nvidia-smi -r -i N`) or reboot, and start the node"
)

// A machine is the judge of one machine's facts.
type machine struct {
	*findings
	exam.Facts
	// simulated counts the node's simulated GPUs.
	simulated int
}

func (m machine) judge() {
	if m.System != nil {
		m.judgeSystem(*m.System)
	}
	if m.NVML != nil {
		m.judgeDriver(*m.NVML)
	}
	if m.CUDA != nil {
		m.judgeCUDA(*m.CUDA)
	}
	if m.NCCL != nil {
		m.judgeNCCL(*m.NCCL)
	}
	if m.RDMA != nil && m.System != nil {
		m.judgeRDMA(*m.RDMA)
	}
}

func (m machine) hasGPUs() bool {
	return m.NVML != nil && len(m.NVML.Models) > 0 || m.CUDA != nil && m.CUDA.GPUs > 0
}

func (m machine) judgeDriver(nvml exam.NVML) {
	if m.simulated > 0 {
		m.add(Note, "gpus", wording.Count(m.simulated, "simulated GPU"), "")
	}
	switch {
	case nvml.Unasked:
		m.add(Note, "driver", "not checked, since the node command is not installed beside muster", "install both, if this machine is to be a node")
		return
	case nvml.Absent && (m.hasGPUs() || m.System != nil && m.System.NVIDIADevices):
		m.add(Fail, "driver", "there are NVIDIA devices, but a node would offer no GPU: "+nvml.Error,
			"install the driver's libraries, or give the container NVIDIA_DRIVER_CAPABILITIES=compute,utility")
		return
	case nvml.Absent:
		m.add(Note, "driver", nvml.Error, "if this machine has GPUs, install or load the driver")
		return
	case nvml.Error != "":
		seen, advice := splitCure(nvml.Error, seeDriver)
		m.add(Fail, "driver", seen, advice)
		return
	}
	m.add(OK, "driver", fmt.Sprintf("driver %s, NVML %s", nvml.Driver, nvml.Version), "")
	for _, fault := range nvml.Faults {
		seen, advice := splitCure(fault, resetAdvice)
		m.add(Fail, "gpus", seen, advice)
	}
	if models := slices.Compact(slices.Sorted(slices.Values(nvml.Models))); len(models) == 0 {
		m.add(Warn, "gpus", "the driver shows no GPU", "check CUDA_VISIBLE_DEVICES, and which devices the container was given")
	} else if len(nvml.Faults) == 0 {
		m.add(OK, "gpus", fmt.Sprintf("%s: %s", wording.Count(len(nvml.Models), "GPU"), strings.Join(models, ", ")), "")
	}
}

func (m machine) judgeCUDA(cuda exam.CUDA) {
	nvml := cmp.Or(m.NVML, &exam.NVML{})
	switch {
	case !m.hasGPUs():
	case cuda.Error != "":
		seen, advice := splitCure(cuda.Error, seeDriver+"; a machine with NVSwitches also needs nvidia-fabricmanager running")
		m.add(Fail, "cuda", seen, advice)
	case nvml.Driver != "" && cuda.GPUs != len(nvml.Models):
		m.add(Fail, "cuda", fmt.Sprintf("CUDA shows %s, and NVML %d", wording.Count(cuda.GPUs, "GPU"), len(nvml.Models)),
			"workers may get the wrong GPU: mend those that are lost or in MIG mode, and check CUDA_VISIBLE_DEVICES")
	default:
		m.add(OK, "cuda", strings.TrimSpace("CUDA "+nvml.CUDA)+" starts", "")
	}
}

func (m machine) judgeNCCL(nccl exam.NCCL) {
	switch {
	case nccl.Error == "":
		m.add(OK, "nccl", "NCCL "+nccl.Version, "")
	case !nccl.Absent:
		seen, advice := splitCure(nccl.Error, "check MUSTER_NCCL_LIBRARY in the node's environment")
		m.add(Fail, "nccl", seen, advice)
	case m.hasGPUs():
		m.add(Warn, "nccl", "libnccl.so.2 is not found, so Muster's own groups cannot use NCCL; PyTorch brings its own",
			"install NCCL, or set MUSTER_NCCL_LIBRARY in the node's environment, as to site-packages/nvidia/nccl/lib/libnccl.so.2")
	}
}

func (m machine) judgeRDMA(rdma exam.RDMA) {
	seen, advice := splitCure(rdma.Unused, seeVerbs)
	switch {
	case rdma.Mistake:
		m.add(Fail, "rdma", "no endpoint can open: "+rdma.Unused, "correct the variable in the node's environment")
		return
	case len(rdma.Ports) == 0 && len(m.System.NICs) == 0:
		m.add(Note, "rdma", "no RDMA device, so transfers between machines use tcp", "")
		return
	case len(rdma.Ports) == 0:
		m.add(Warn, "rdma", fmt.Sprintf("the kernel has %s, but transfers will use tcp: %s", Some(m.System.NICs), seen), advice)
		return
	}
	working := m.judgePorts(rdma.Ports)
	switch {
	case rdma.Memlock < 0:
		m.add(OK, "memlock", "no limit", "")
	case rdma.Memlock < enoughMemlock:
		m.add(Fail, "memlock", fmt.Sprintf("the limit is %s, too little to register memory for RDMA", Size(rdma.Memlock)), memlockAdvice)
	default:
		m.add(Warn, "memlock", fmt.Sprintf("the limit is %s; memory counts once for each NIC, and what is past it is staged", Size(rdma.Memlock)), memlockAdvice)
	}
	if working && rdma.Unused != "" && (rdma.Memlock < 0 || rdma.Memlock >= enoughMemlock) {
		m.add(Note, "rdma", "transfers will use tcp: "+seen, advice)
	}
	if working && m.CUDA != nil && m.CUDA.GPUs > 0 {
		m.judgeGPUDirect(*m.CUDA)
	}
}

const memlockAdvice = "start the node with `ulimit -l unlimited`, LimitMEMLOCK=infinity or `docker run --ulimit memlock=-1`"

// judgePorts gives ports that are alike one finding, and reports whether any works.
func (m machine) judgePorts(ports []exam.Port) (working bool) {
	working = slices.ContainsFunc(ports, func(port exam.Port) bool { return port.Trouble == "" })
	var kinds []exam.Port
	names := map[exam.Port][]string{}
	for _, port := range ports {
		name := port.Name
		if port.Name = ""; port.Trouble != "" {
			seen, advice := splitCure(port.Trouble, seeVerbs)
			if working { // A second port is often left without a cable.
				m.add(Warn, "rdma", seen, advice+"; or leave it out of KVCACHE_RDMA_NICS")
			} else {
				m.add(Fail, "rdma", seen, advice)
			}
		} else if names[port] = append(names[port], name); len(names[port]) == 1 {
			kinds = append(kinds, port)
		}
	}
	for _, kind := range kinds {
		seen := fmt.Sprintf("%s: active, %s, MTU %d, GID %d", strings.Join(names[kind], ", "), linkLayer(kind), kind.MTU, kind.GID)
		if kind.Ethernet {
			seen += " (" + kind.Kind + ")"
		}
		if kind.Routable {
			m.add(OK, "rdma", seen, "")
		} else {
			m.add(Warn, "rdma", seen+", which no router passes", "give the interface an IP address, and leave KVCACHE_RDMA_GID_INDEX unset")
		}
	}
	return working
}

func linkLayer(port exam.Port) string {
	if port.Ethernet {
		return "Ethernet"
	}
	return "InfiniBand"
}

func (m machine) judgeGPUDirect(cuda exam.CUDA) {
	var ways []string
	if cuda.DMABuf == cuda.GPUs {
		ways = append(ways, "dma-buf")
	}
	if m.System.PeerMemory {
		ways = append(ways, "nvidia-peermem")
	}
	if len(ways) > 0 {
		m.add(OK, "gpudirect", "GPU memory is offered to NICs through "+strings.Join(ways, " and "), "")
	} else {
		m.add(Warn, "gpudirect", "neither dma-buf nor nvidia-peermem is there, so RDMA stages GPU memory through the host",
			"use NVIDIA's open kernel module on Linux 5.12 or later, or run `modprobe nvidia-peermem`")
	}
}

func (m machine) judgeSystem(system exam.System) {
	if system.OS != "linux" {
		m.add(Note, "system", "this is "+system.OS+", so it can be a client, but cannot run workers", "")
		return
	}
	if free := system.SharedMemory; free >= enoughSharedMemory {
		m.add(OK, "shared-memory", "/dev/shm has "+Size(enoughSharedMemory)+" or more free", "")
	} else if free >= 0 {
		m.add(Warn, "shared-memory", fmt.Sprintf("/dev/shm has only %s free, and NCCL and PyTorch's data loaders need it", Size(free)),
			"clear it or enlarge it: `docker run --shm-size 16g`, or in Kubernetes an emptyDir with medium Memory")
	}
	if system.PtraceScope > 0 {
		m.add(Note, "ptrace", fmt.Sprintf("kernel.yama.ptrace_scope is %d, so shm stages host memory that the endpoint did not allocate", system.PtraceScope),
			"to save that copy, set it to 0")
	}
	if limit := system.OpenFiles; limit >= enoughFiles {
		m.add(OK, "open-files", fmt.Sprintf("a worker may open %d files", limit), "")
	} else if limit >= 0 {
		m.add(Warn, "open-files", fmt.Sprintf("a worker may open only %d files, and large groups need more sockets", limit),
			"start the node with `ulimit -n 65536`, or LimitNOFILE=65536")
	}
	const makeRoom = "make room, or give the node another --data-dir"
	switch free := system.Disk; {
	case free >= enoughDisk:
		m.add(OK, "disk", "the data folder has "+Size(enoughDisk)+" or more free", "")
	case free >= leastDisk:
		m.add(Warn, "disk", "the data folder has less than "+Size(enoughDisk)+" free, which shipped files alone may take", makeRoom)
	case free >= 0:
		m.add(Fail, "disk", "the data folder has less than "+Size(leastDisk)+" free, so a job's files or logs may not fit", makeRoom)
	}
}
