package job

import (
	"strings"

	"github.com/muster/muster/placement"
)

// A Spec describes a job: its roles, which are placed as one group.
type Spec struct {
	// Name is optional.
	Name string
	// Namespace is where the name lives. If it is empty, the client's is used.
	Namespace string
	// Priority orders the queue, and Preemptible lets a higher one take the job's place.
	Priority    int
	Preemptible bool
	// WorkingDir is a local folder that is shipped to the nodes, and that the
	// workers start in. If it is empty, nothing is shipped.
	WorkingDir string
	// Excludes lists what not to ship of WorkingDir, as .gitignore patterns.
	Excludes []string
	// Strategy places the bundles of all the roles together.
	Strategy placement.Strategy
	// Topology is about the bundles of all the roles together.
	Topology []placement.Domain
	// DeviceGroups, unless it is nil, places the roles that it names, in the job's first
	// bundles. Each of its workers must be a role. Other roles take bundles of their own.
	DeviceGroups *placement.DeviceGroups
	// Roles take their bundles in this order.
	Roles []Role
}

// A Role is a set of workers that run the same program.
type Role struct {
	Name string
	// Workers is the number of workers. The default is 1, or for a colocated
	// role that of the role it shares with.
	Workers int
	// Resources is what each worker needs. The default is one CPU, or for a
	// colocated role the resources of the role it shares with.
	Resources placement.Resources
	// LabelSelector limits the role's bundles to some nodes, even if it shares them.
	LabelSelector placement.Selector
	// Topology keeps the role's workers together. From and To count its workers, and
	// an entry with no Every is about each of its instances.
	Topology []placement.Domain

	// Command is the program, as found on the node, and its arguments. No shell
	// reads it. A role has either a Command or a Binary.
	Command []string
	// Binary is a local executable that is shipped to the nodes by content hash.
	Binary string
	// Args holds the arguments of Binary.
	Args []string
	// Env is added to each worker's environment. It may not set what Muster sets, nor
	// any MUSTER_ variable but MUSTER_BACKENDS and MUSTER_NCCL_LIBRARY.
	Env map[string]string

	// ColocateWith names a role whose bundles this one shares, rank for rank,
	// instead of taking its own.
	ColocateWith string
	// InstanceSize is the number of workers in each instance: a gang that has
	// its own ranks and restarts as one. The default is the whole role.
	InstanceSize int

	// Ports names the ports that are kept for each worker; see PortVariable. A
	// worker with ports is ready when they accept connections.
	Ports []string
	// ReadyPath is an HTTP path on the first port. If it is set, a worker is
	// ready when that path answers 200.
	ReadyPath string
	// After names the roles that must be ready before this one starts.
	After []string
	// Service marks a role that is stopped when the other roles have finished.
	Service bool
	// MinInstances is how many instances must be whole for the job to run on.
	// The default is all.
	MinInstances int
	// MaxRestarts is the budget of restarts after failures. Neither the loss of a node
	// nor an eviction spends it.
	MaxRestarts int
	// VisibleDevices says which GPUs a worker sees. The default is InstanceDevices.
	VisibleDevices Visibility
	// Store says who hosts each instance's rendezvous store. The default is NodeStore, or
	// NoStore if Env has MASTER_ADDR, MASTER_PORT or TORCHELASTIC_USE_AGENT_STORE.
	Store StoreHost
	// StoreAllow lists IP addresses, and networks such as 10.1.0.0/16, that a
	// NodeStore accepts beside the job's nodes.
	StoreAllow []string
}

// A StoreHost says who hosts the c10d store at a worker's MASTER_ADDR and
// MASTER_PORT. The empty StoreHost means the default of [Role.Store].
type StoreHost string

const (
	// NodeStore has rank 0's node host it, as torchrun's agent does. It listens before any rank starts.
	NodeStore StoreHost = "node"
	// Rank0Store only keeps the port, for rank 0 to listen on. With a NodeStore,
	// torch 2.10 hosts no store at all, not even that of a side group over tcp://.
	Rank0Store StoreHost = "rank0"
	// NoStore leaves MASTER_ADDR, MASTER_PORT and torchrun's other variables alone.
	NoStore StoreHost = "none"
)

// A Visibility says how a worker's CUDA_VISIBLE_DEVICES, or another accelerator's
// variable, is set. The empty Visibility means InstanceDevices.
type Visibility string

const (
	// InstanceDevices shows a worker with one GPU all of its instance's GPUs on that
	// node, in rank order, as torchrun does. A worker with several sees its own.
	InstanceDevices Visibility = "instance"
	// OwnDevices shows a worker only its own GPUs, with LOCAL_RANK 0.
	OwnDevices Visibility = "own"
	// UnchangedDevices leaves CUDA_VISIBLE_DEVICES alone.
	UnchangedDevices Visibility = "unchanged"
)

// PortVariable returns the environment variable in which a worker finds the
// port of the given name: MUSTER_PORT_HTTP for "http", and MUSTER_PORT_KV_LINK
// for "kv-link".
func PortVariable(name string) string {
	return "MUSTER_PORT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}
