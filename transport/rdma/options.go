package rdma

// Options override what the back end chooses by itself. A field that is left
// zero takes its value from FastDeploy's variable, if it has one and that is set.
type Options struct {
	// NICs are the devices to use, all of them, as "mlx5_0" or with a port as
	// "mlx5_0:2". KVCACHE_RDMA_NICS lists those of a whole machine, so of them
	// only the nearest to the GPU are used.
	NICs []string
	// Nearest are the devices to prefer, such as a worker's Worker.NICs. Others
	// serve if none of them is usable.
	Nearest []string
	// GPU is the CUDA index of the GPU whose nearest devices are preferred
	// where Nearest is empty. With neither, all devices are used.
	GPU *int

	// GIDIndex is the entry of each port's GID table to use (KVCACHE_RDMA_GID_INDEX).
	GIDIndex *int
	// MTU caps the path MTU: 256, 512, 1024, 2048 or 4096.
	MTU int
	// ServiceLevel is 0 to 15 on InfiniBand, and 0 to 7 on RoCE.
	ServiceLevel int
	// TrafficClass is 0 to 255. On RoCE it is the IP header's DSCP times 4, plus its ECN bits.
	TrafficClass int
	// AckTimeout is 1 to 31: a NIC sends a packet again after 4.096 µs × 2^AckTimeout
	// (KVCACHE_IB_TIMEOUT). The default is 16, or 0.27 s.
	AckTimeout int
	// QueuePairs is how many connections this end reads through between two ports,
	// 1 to 8. The default is 4, or 1 on a software device.
	QueuePairs int
	// StrictOrdering turns off PCIe relaxed ordering (KVCACHE_RELAX_ORDERING=0).
	StrictOrdering bool

	// StageGPU keeps the NICs away from GPU memory, which then goes through pinned host
	// memory. It is for machines on which they can register it, but reach it slowly or not at all.
	StageGPU bool
	// ComputeCapability is that of this process's GPUs, such as "8.0". If it is
	// empty, the CUDA driver is asked. Below 9.0, inbound data is flushed.
	ComputeCapability string
	// Flush has inbound data flushed on every GPU (KVCACHE_GDRCOPY_FLUSH_ENABLE=1).
	Flush bool
}
