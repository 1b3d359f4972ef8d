package clustertest

import (
	"context"
	"maps"
	"net"
	"path/filepath"
	"strconv"

	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/head"
	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/internal/node"
	"github.com/muster/muster/placement"
	_ "github.com/muster/muster/worker" // Sets attach.HostActor.
)

const (
	loopback = "127.0.0.1"
	// snapshotEvery is low, so that restarted heads often read a snapshot as well as the log.
	snapshotEvery = 32
)

// member is a head or node. Its folder and its port outlast its runs.
type member struct {
	name, address, dir string
	port               *ports.Port
	// run calls up once the member serves: for a node, when a leader has admitted it.
	run func(ctx context.Context, m *member, up func()) error
	// stop is nil while the member is down.
	stop context.CancelCauseFunc
	up   <-chan struct{}
	end  chan struct{}
	// peers and standby are a head's flags.
	peers   []string
	standby bool
	// join is a node's, as of its latest start.
	join []string
	// gpus counts a node's GPUs, and faults takes their faults while it runs.
	gpus   int
	faults chan gpuFault
	// processes are those of a node's workers.
	processes processes
}

func (m *member) isUp() bool {
	select {
	case <-m.up:
		return true
	default:
		return false
	}
}

type gpuFault struct {
	index int
	cause string
}

// watch is the node's gpu.Watch.
func (m *member) watch(ctx context.Context, fail func(index int, cause string)) {
	for {
		select {
		case fault := <-m.faults:
			fail(fault.index, fault.cause)
		case <-ctx.Done():
			return
		}
	}
}

func (c *Cluster) newMember(name string, run func(context.Context, *member, func()) error) *member {
	c.t.Helper()
	if c.members[name] != nil || name == Clients || name == Others {
		c.t.Fatalf("clustertest: the name %q is taken", name)
	}
	port, err := ports.Keep(loopback, ports.Range{})
	if err != nil {
		c.t.Fatalf("clustertest: %v", err)
	}
	m := &member{
		name: name, address: net.JoinHostPort(loopback, strconv.Itoa(port.Number())),
		dir: filepath.Join(c.dir, strconv.Itoa(len(c.members))), port: port, run: run, faults: make(chan gpuFault),
	}
	c.members[name] = m
	c.fabric.assign(m.address, name)
	return m
}

func (c *Cluster) start(m *member) {
	ctx, stop := context.WithCancelCause(context.Background())
	isUp, markUp := context.WithCancel(context.Background())
	m.join = c.headAddresses()
	m.stop, m.up, m.end = stop, isUp.Done(), make(chan struct{})
	c.fabric.setDown(m.name, false)
	go func() {
		defer close(m.end)
		defer markUp()
		if err := m.run(ctx, m, markUp); err != nil {
			c.t.Errorf("clustertest: %s failed: %v", m.name, err)
		}
	}()
}

func (c *Cluster) kill(m *member) {
	c.fabric.setDown(m.name, true)
	c.halt(m, node.ErrKilled)
	c.setPaused(m, false)
}

func (c *Cluster) halt(m *member, cause error) {
	if m.stop != nil {
		m.stop(cause)
		<-m.end
		m.stop = nil
	}
}

func (c *Cluster) runHead(ctx context.Context, m *member, up func()) error {
	config := head.Config{
		Listen: m.address, DataDir: m.dir, Token: c.token, Timing: c.timing, SnapshotEvery: snapshotEvery,
		Network: c.fabric.from(m.name), Log: c.log.Named(m.name), Listening: func(string) { up() },
	}
	config.Peers, config.Standby = m.peers, m.standby
	return head.Run(ctx, config)
}

// config returns what a node knows of its own machine.
func (n Node) config() (config node.Config, err error) {
	config = node.Config{Name: n.Name, Resources: placement.Resources{placement.CPU: 64}, Labels: maps.Clone(n.Labels)}
	maps.Copy(config.Resources, n.Resources)
	if n.NodeRank != nil {
		config.NodeRank = new(*n.NodeRank)
	}
	if n.Machine != "" {
		if config.Wiring, err = gpu.SimulatedWiring(n.Machine); err != nil {
			return config, err
		}
		if _, given := n.Resources[placement.GPU]; !given {
			config.Resources[placement.GPU] = float64(len(config.Wiring.Matrix))
		}
	}
	if err := (placement.Node{Name: n.Name, Resources: config.Resources, Labels: n.Labels, Wiring: config.Wiring}).Validate(); err != nil {
		return config, err
	}
	config.GPUs = gpu.Simulate(n.Name, int(config.Resources[placement.GPU]))
	delete(config.Resources, placement.GPU)
	return config, nil
}

func (c *Cluster) runNode(ctx context.Context, m *member, config node.Config, up func()) error {
	config.Join, config.Listen, config.DataDir, config.Token, config.Timing = m.join, m.address, m.dir, c.token, c.timing
	config.Network, config.Log, config.Joined, config.Watch = c.fabric.from(m.name), c.log.Named(m.name), up, m.watch
	config.Started = m.processes.add
	config.HostActor = func(ctx context.Context, socket, ticket string) error {
		setting := c.surroundings(m.name)
		setting.Socket, setting.Ticket = socket, ticket
		setting.Listening = func(address string) { c.fabric.assign(address, m.name) }
		return attach.HostActor(attach.With(ctx, setting), config.Log)
	}
	return node.Run(ctx, config)
}
