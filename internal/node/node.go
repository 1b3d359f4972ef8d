// Package node is a node process: it offers a machine's resources to the
// cluster, and runs the workers that the leader orders.
package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/cluster"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/datadir"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/machine"
	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/node/traffic"
	"github.com/muster/muster/internal/observe/metrics"
	"github.com/muster/muster/internal/observe/web"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

const (
	// format is the version of a node's data folder.
	format = 1
	// blobLimit is how much of shipped binaries and folders a node caches.
	blobLimit = 10 << 30
)

// ErrKilled stops the node as a crash would, at once and without a word, if it is the cause that ends Run's context.
var ErrKilled = errors.New("killed")

// Config describes a node. Addresses are as mux.ParseAddress returns them.
type Config struct {
	Name string
	// Join lists members of the cluster, heads or nodes.
	Join []string
	// Listen, if empty, is a free port on the local address that reaches the first of Join.
	Listen    string
	Advertise string
	HTTP      web.Options
	// DataHost is the local address for bulk data. The default is Listen's.
	DataHost    string
	WorkerPorts ports.Range
	DataDir     string
	Token       string
	// Resources is all that the node offers but its GPUs.
	Resources placement.Resources
	gpu.Machine
	// DeviceIDs has the accelerators, other than GPU, of which the node may use only
	// some devices. It gives for each index what the accelerator's runtime calls that device.
	DeviceIDs map[string][]string
	NodeRank  *int
	Labels    map[string]string
	Timing    timing.Timing
	Network   mux.Network
	Log       *zap.Logger
	// Joined, if set, is called each time that a leader admits the node.
	Joined func()
	// Started, if set, is told of each worker's process, which leads a process group. What it returns is called once that is gone.
	Started func(pid int) (gone func())
	// Examiner, if set, is the program that runs the checks of `muster doctor` and `muster probe`.
	Examiner string
	// HostActor, if set, runs in this process the actors that come with no binary.
	HostActor func(ctx context.Context, socket, ticket string) error
}

type node struct {
	Config
	self        *pb.Node
	dialer      mux.Dialer
	gossip      contract.Gossip
	system      *link.System
	tree        contract.Node
	local       *localService
	directory   *directory
	workspaces  *workspaces
	blobs       *blob.Store
	downloading *semaphore.Weighted
	lifeline    lifeline
	oomCounter  func() machine.OOMCounter
	health      *health
	sampler     *gpu.Sampler
	traffic     traffic.Log
	metrics     *metrics.Node
	// workers counts those that run.
	workers atomic.Int64
	// socketVariables tell NCCL and Gloo the data interface, as NAME=VALUE.
	socketVariables []string
	// heads is what the last leader listed; nil until one has admitted the node.
	heads atomic.Pointer[[]string]
	// leader is the link to the head that the node follows, or is trying. It may be nil.
	leader atomic.Pointer[link.Link]
	// admitted says that the head at the end of that link has welcomed the node.
	admitted atomic.Bool
	// crash ends when the node is killed.
	crash context.Context
}

// Record returns what the node tells the leader of itself, less its address and generation.
func (c Config) Record() *pb.Node {
	record := &pb.Node{Name: c.Name, Release: string(release.Own), Resources: map[string]float64{}, Labels: map[string]string{placement.NodeLabel: c.Name}}
	if model := gpu.ModelLabel(c.GPUs); model != "" {
		record.Labels[placement.GPUModelLabel] = model
	}
	maps.Copy(record.Labels, c.Labels)
	maps.Copy(record.Resources, c.Resources)
	if len(c.Wiring.Matrix) > 0 {
		record.Wiring = &pb.Wiring{Nics: c.Wiring.NICs, Matrix: c.Wiring.Matrix}
	}
	if c.NodeRank != nil {
		record.NodeRank = new(int32(*c.NodeRank))
	}
	for _, device := range c.GPUs {
		record.Resources[placement.GPU]++
		record.Gpus = append(record.Gpus, &pb.Gpu{
			Index: uint32(device.Index), Uuid: device.UUID, Model: device.Model, Memory: device.Memory,
			ComputeCapability: fmt.Sprintf("%d.%d", device.Major, device.Minor), Simulated: device.Simulated, Fault: device.Fault,
		})
	}
	return record
}

// Run is a node until ctx ends, which gives nil, or until it fails. Either way its workers are gone by then.
func Run(ctx context.Context, config Config) error {
	keys, err := auth.NewKeys([]byte(config.Token))
	if err != nil {
		return fmt.Errorf("bad token: %w", err)
	}
	n := &node{Config: config, self: config.Record(), dialer: mux.Dialer{Network: config.Network, Keys: keys}, downloading: semaphore.NewWeighted(1)}
	n.health = &health{examine: n.Examine, report: n.failGPU, patience: n.Timing.Link}
	n.sampler, n.metrics = gpu.NewSampler(config.Machine, readingPatience), metrics.NewNode()
	if err := ledger.PlacementNode(n.self).Validate(); err != nil {
		return err
	}
	life, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := n.run(life, fail); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	return context.Cause(life)
}

func (n *node) run(ctx context.Context, fail context.CancelCauseFunc) error {
	dir, err := datadir.Open(n.DataDir, "node", format)
	if err != nil {
		return err
	}
	defer dir.Close()
	stopHTTP, err := n.serveHTTP(ctx)
	if err != nil {
		return err
	}
	defer stopHTTP()
	if n.lifeline, err = openLifeline(ctx, dir.Path("workers.lock"), n.Log); err != nil {
		return err
	}
	defer n.lifeline.close()
	n.oomCounter = sync.OnceValue(machine.FindOOMCounter)
	// A running binary outlives its file, and a folder is unpacked, so nothing in the cache is ever needed.
	if n.blobs, err = blob.OpenStore(dir.Path("blobs"), blobLimit, nil); err != nil {
		return err
	}
	n.workspaces = newWorkspaces(dir.Path("jobs"), n.Log)
	defer n.workspaces.close()
	n.directory = newDirectory(n.Timing.Probe)
	if n.local, err = serveLocal(dir.Path("node.sock")); err != nil {
		return err
	}
	defer n.local.close()

	socket, packets, err := n.listen(ctx)
	if err != nil {
		return err
	}
	defer packets.Close()
	n.surveyInterfaces()
	port := mux.Serve(socket, n.dialer.Keys, n.Log, mux.Gossip, mux.RPC)
	defer port.Close()
	n.self.Generation = contract.NewGeneration()
	n.gossip, err = cluster.Start(ctx, contract.GossipConfig{
		Self:    contract.Member{Name: n.Name, Generation: n.self.Generation, Address: n.self.Address},
		Streams: port.Listener(mux.Gossip), Packets: packets, Dialer: n.dialer, Probe: n.Timing.Probe, Log: n.Log,
	})
	if err != nil {
		return err
	}
	defer n.gossip.Close()

	var crash context.CancelFunc
	n.crash, crash = context.WithCancel(context.Background())
	defer crash()
	n.system = link.NewSystem(n.Log, n.Timing.Link)
	defer n.system.Close()
	n.tree, err = actors.StartNode(n.system, contract.NodeConfig{
		Self: n.self, Run: n.runWorker, OpenStore: n.openStore, Hold: n.workspaces.pin, Welcomed: n.welcomed,
		Telemetry: n.telemetry, Fatal: fail, Timeouts: n.Timing.Shared(),
	})
	if err != nil {
		return err
	}
	defer n.tree.Stop()

	server := mux.NewServer()
	pb.RegisterLogsServer(server, logService{workspaces: n.workspaces})
	pb.RegisterDirectoryServer(server, n.directory)
	pb.RegisterDiagnosisServer(server, n.diagnosis())
	n.Log.Info("node is listening", zap.String("name", n.Name), zap.String("address", n.self.Address),
		zap.Stringer("resources", placement.Resources(n.self.Resources)))
	// The link to the leader outlasts ctx, to carry the node's last word.
	following, unfollow := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(port.Listener(mux.RPC)) }) // It ends only by Stop.
	running.Go(func() { fail(n.followLeaders(ctx, following)) })
	if n.Watch != nil {
		running.Go(func() { n.Watch(ctx, n.health.fail) })
	}

	<-ctx.Done()
	if errors.Is(context.Cause(ctx), ErrKilled) {
		crash()
	}
	n.leave(following)
	unfollow()
	server.Stop()
	running.Wait()
	return nil
}

func (n *node) failGPU(index int, cause string) {
	n.Log.Error("a GPU is out of service until this node restarts", zap.Int("index", index), zap.String("cause", cause))
	n.tree.FailGPU(index, calls.ValidText(cause))
}

// listen binds the node's port, and settles its address.
func (n *node) listen(ctx context.Context) (net.Listener, net.PacketConn, error) {
	outward := func() (host string, err error) {
		for _, member := range n.Join {
			if host, err = mux.LocalHostToward(member); err == nil {
				break
			}
		}
		return host, err
	}
	for patience := newPatience(n.Log, "cannot find a route to the cluster yet; check --join, or give --listen"); n.Listen == ""; {
		if host, err := outward(); err == nil {
			n.Listen = net.JoinHostPort(host, "0")
		} else if !patience.wait(ctx, err) {
			return nil, nil, err
		}
	}
	socket, packets, err := n.Network.Listen(n.Listen)
	if err != nil {
		return nil, nil, err
	}
	if n.self.Address, err = mux.Advertised(n.Advertise, n.Listen, socket.Addr(), outward); err != nil {
		return nil, nil, errors.Join(err, socket.Close(), packets.Close())
	}
	n.Listen = socket.Addr().String() // Workers bind the very address that a host name gave.
	return socket, packets, nil
}

// leave stops the workers before it tells anyone, so that their replacements never run beside them.
func (n *node) leave(ctx context.Context) {
	n.tree.Vacate()
	if n.crash.Err() == nil {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		n.system.Flush(ctx)
		n.gossip.Leave(n.Timing.Probe)
	}
}
