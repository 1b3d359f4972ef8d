package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/testkit/judge"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

// patience bounds each wait for the cluster, so that a test fails rather than hangs.
const patience = time.Minute

// Config describes a cluster.
type Config struct {
	// Heads is 1 unless it is set. They are named head-0, head-1 and so on.
	Heads int
	Nodes []Node
	// Processes runs each actor in a process of its own. The test's TestMain must
	// then register the kinds and call worker.Main, as a program's main does.
	Processes bool
	// Repair is how long a group holds its other bundles while it waits for lost ones. The default is 30 s.
	Repair time.Duration
	// Lease is how long a silent client keeps its groups. The default is 6 s.
	Lease time.Duration
}

// Node describes a node.
type Node struct {
	Name string
	// Resources has the node's simulated GPUs too. It has 64 CPUs unless this says otherwise.
	Resources placement.Resources
	Labels    map[string]string
	// Machine wires the GPUs and gives them NICs, as `node --simulate-machine` does. It is
	// "nvswitch", "pcie", "nvlink-pairs" or the name of a file. Resources may then leave the GPUs out.
	Machine string
	// NodeRank stands in for the NODE_RANK of the node's environment.
	NodeRank *int
}

// Nodes returns n nodes with so many simulated GPUs each, named node-0, node-1 and so on.
func Nodes(n, gpus int) []Node {
	nodes := make([]Node, n)
	for i := range nodes {
		nodes[i] = Node{Name: fmt.Sprint("node-", i), Resources: placement.Resources{placement.GPU: float64(gpus)}}
	}
	return nodes
}

// A Cluster is a running cluster. Its methods fail the test if they cannot do as
// they say, so call them from the test's goroutine.
type Cluster struct {
	t        testing.TB
	config   Config
	timing   timing.Timing
	token    string
	dir      string
	log      *zap.Logger
	fabric   *fabric
	members  map[string]*member
	heads    []*member
	observer *client.Client
	judge    judge.Judge
}

// Start runs a cluster until the test ends, and returns when all of its nodes
// have joined. If the test fails, the log of the heads and nodes is shown.
func Start(t testing.TB, config Config) *Cluster {
	t.Helper()
	c := &Cluster{
		t: t, config: config, token: auth.NewToken(), dir: t.TempDir(), log: logOnFailure(t), fabric: newFabric(), members: map[string]*member{},
		timing: timing.Timing{
			// A probe that is late falls back on a TLS handshake. At a faster pace, those swamp a busy machine under the race detector.
			Probe: 300 * time.Millisecond, Election: 500 * time.Millisecond, Link: 5 * time.Second, Silence: 1500 * time.Millisecond, Grace: 6 * time.Second, MassGrace: 30 * time.Second,
			Repair: cmp.Or(config.Repair, 30*time.Second), Lease: cmp.Or(config.Lease, 6*time.Second), Redial: time.Second, Stop: 2 * time.Second,
		},
	}
	t.Cleanup(c.close)

	for i := range max(config.Heads, 1) {
		c.heads = append(c.heads, c.newMember(fmt.Sprint("head-", i), c.runHead))
	}
	for _, head := range c.heads {
		if len(c.heads) > 1 {
			head.peers = c.headAddresses()
		}
		c.start(head)
	}
	c.observer = c.dial(everywhere)
	c.AddNodes(config.Nodes...)
	return c
}

// AddNodes starts more nodes, and waits until they have joined.
func (c *Cluster) AddNodes(nodes ...Node) {
	c.t.Helper()
	for _, node := range nodes {
		config, err := node.config()
		if err != nil {
			c.t.Fatalf("clustertest: %v", err)
		}
		m := c.newMember(node.Name, func(ctx context.Context, m *member, up func()) error { return c.runNode(ctx, m, config, up) })
		m.gpus = len(config.GPUs)
		c.start(m)
	}
	for _, node := range nodes {
		c.WaitFor(node.Name, client.NodeAlive)
	}
}

// Context returns a context in which client.Dial finds this cluster. It ends with the test.
func (c *Cluster) Context() context.Context { return attach.With(c.t.Context(), c.setting(Clients)) }

// Client returns a new client, which is closed when the test ends. Its notices go to the cluster's log.
func (c *Cluster) Client(opts ...client.Option) *client.Client {
	c.t.Helper()
	return c.dial(Clients, opts...)
}

// Observer returns a client that no partition, cut or delay affects.
func (c *Cluster) Observer() *client.Client { return c.observer }

// Env returns the variables by which another process finds this cluster, as NAME=VALUE.
func (c *Cluster) Env() []string {
	return []string{"MUSTER_ADDRESS=" + strings.Join(c.headAddresses(), ","), "MUSTER_TOKEN=" + c.token}
}

func (c *Cluster) dial(from string, opts ...client.Option) *client.Client {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(attach.With(context.Background(), c.setting(from)), patience)
	defer cancel()
	notices := client.WithNotices(func(text string) { c.log.Named(from).Info(text) })
	opts = append([]client.Option{notices}, opts...)
	dialled, err := client.Dial(ctx, opts...)
	for errors.Is(err, client.ErrUnreachable) && ctx.Err() == nil { // On a busy machine, heads take longer to start than Dial waits.
		dialled, err = client.Dial(ctx, opts...)
	}
	if err != nil {
		c.t.Fatalf("clustertest: %v", err)
	}
	c.t.Cleanup(func() { _ = dialled.Close() }) // The test may have left no head to tell.
	return dialled
}

// setting stands in for the environment of a process on one member's machine.
func (c *Cluster) setting(on string) attach.Setting {
	setting := c.surroundings(on)
	setting.Heads, setting.Token = strings.Join(c.headAddresses(), ","), c.token
	return setting
}

// surroundings is the part of that which a worker has too, and which never changes.
func (c *Cluster) surroundings(on string) attach.Setting {
	return attach.Setting{Network: c.fabric.from(on), LinkTimeout: c.timing.Link, InProcess: !c.config.Processes}
}

func (c *Cluster) headAddresses() (addresses []string) {
	for _, head := range c.heads {
		addresses = append(addresses, head.address)
	}
	return addresses
}

func (c *Cluster) close() {
	var all sync.WaitGroup
	for _, m := range c.members {
		all.Go(func() {
			c.kill(m)
			m.port.Release()
		})
	}
	all.Wait()
	c.fabric.close()
	// Gossip can neither end nor await a probe, and one that gets no answer would look like a leak to the test's own checks.
	for end := time.Now().Add(3 * c.timing.Probe); time.Now().Before(end) && probing(); {
		time.Sleep(c.timing.Probe / 3)
	}
}

// probing reports whether any member in this process is in the middle of a probe.
func probing() bool {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // A Builder takes every write.
	return strings.Contains(stacks.String(), "memberlist.(*Memberlist).probeNode")
}
