// Package exam is what `muster doctor` and `muster probe` say to an examiner: a short-lived process that
// stands where a worker would, and loads what a node must not. Requests and replies are lines of JSON.
//
// The examiner is the muster command, since the back ends would add most of a MiB to every idle node. For NVML,
// which only the node command links, it starts that in turn.
package exam

import (
	"time"

	"github.com/muster/muster/internal/release"
)

// flag, as a command's first argument, makes it an examiner. The second is its [Setting], in JSON.
const flag = "--be-examiner"

// A Setting is what a node tells its examiner. It is zero on a machine that is examined without a node.
type Setting struct {
	Node, DataDir string
	// Hosts are where workers take calls, and Data where their endpoints listen.
	Hosts, Data         Hosts
	FirstPort, LastPort int
	// Timeout is that of a worker's endpoint.
	Timeout time.Duration
}

// Hosts are a local address to listen on, and what others dial to reach it.
type Hosts struct{ Listen, Advertise string }

// A Step is one thing that an examiner can do.
type Step string

// The steps. Each of the first five fills the field of [Facts] that has its name.
const (
	ReadSystem Step = "system"
	ReadNVML   Step = "nvml"
	ReadCUDA   Step = "cuda"
	ReadNCCL   Step = "nccl"
	ReadRDMA   Step = "rdma"
	// Listen takes a worker port on each of the node's addresses, until the examiner ends.
	Listen Step = "listen"
	// Open opens an endpoint and offers memory on it, until the examiner ends.
	Open Step = "open"
	// Measure reads from another examiner's endpoint.
	Measure Step = "measure"
)

// A Request asks for a step.
type Request struct {
	// Release is the asker's, which [Ask] fills in. The examiner refuses a distant one.
	Release release.Stamp
	Step    Step
	// Key, Backend, Size and GPU are for Open. Without a GPU, the memory is the host's.
	Key     []byte `json:",omitempty"`
	Backend string `json:",omitempty"`
	Size    int64  `json:",omitempty"`
	GPU     *int   `json:",omitempty"`
	// Source is for Measure.
	Source *Offer `json:",omitempty"`
}

// A Reply has the outcome of a step, or why there is none.
type Reply struct {
	// Release is the examiner's.
	Release release.Stamp
	Error   string `json:",omitempty"`
	Facts
	Listening   []string     `json:",omitempty"`
	Offer       *Offer       `json:",omitempty"`
	Measurement *Measurement `json:",omitempty"`
}

// An Offer is an examiner's endpoint, and the memory that others may read there.
type Offer struct {
	Name, HostPort     string
	Generation, Region uint64
	// Seed is what the memory's pattern follows from.
	Seed uint64
	// HasNIC says that the machine has an RDMA device, whether or not the endpoint uses it.
	HasNIC bool
}

// A Measurement is of reads over one link.
type Measurement struct {
	Backend string
	Notes   []string
	// Latency is the median time of the smallest read.
	Latency time.Duration
	// Bytes is the size of the timed reads, and Duration the time of the quickest.
	Bytes    int64
	Duration time.Duration
}
