package clustertest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// Kill ends a head or node as kill -9 does: it tells nobody, its port refuses
// connections, and a node's workers die with it. It returns when they are gone,
// which is before the cluster has noticed; see [Cluster.WaitFor].
func (c *Cluster) Kill(name string) {
	c.t.Helper()
	c.kill(c.member(name))
}

// Stop ends a head or node as SIGTERM does. A node stops its workers, and leaves the cluster.
func (c *Cluster) Stop(name string) {
	c.t.Helper()
	c.Unpause(name)
	c.halt(c.member(name), nil)
}

// Restart starts a head or node again on its data folder and port, killing it
// first if it runs. It waits until the head listens, or a leader has admitted the node.
func (c *Cluster) Restart(name string) {
	c.t.Helper()
	m := c.member(name)
	c.kill(m)
	c.start(m)
	select {
	case <-m.up:
	case <-time.After(patience):
		c.t.Fatalf("clustertest: %s has not come back after %v", name, patience)
	}
}

// FailGPU has a running node find a fault in one of its GPUs, as when NVML reports
// a fatal Xid. It returns before the leader has heard. The fault lasts until the node restarts.
func (c *Cluster) FailGPU(node string, index int, cause string) {
	c.t.Helper()
	m := c.member(node)
	if index < 0 || index >= m.gpus {
		c.t.Fatalf("clustertest: %s has no GPU %d; it has %d, numbered from 0", node, index, m.gpus)
	}
	select {
	case m.faults <- gpuFault{index, cmp.Or(cause, "simulated fault")}:
	case <-m.end:
		c.t.Fatalf("clustertest: %s is not running", node)
	}
}

// WaitFor waits until the leader says that a node has a state.
func (c *Cluster) WaitFor(node string, state client.NodeState) {
	c.t.Helper()
	c.member(node)
	c.await("node "+node+" to be "+string(state), func(ctx context.Context) bool {
		nodes, _ := c.observer.Nodes(ctx) // An error is not the state, so the wait goes on.
		return slices.ContainsFunc(nodes, func(n client.NodeInfo) bool { return n.Name == node && n.State == state })
	})
}

// Leader waits until exactly one head leads, of those that are not paused, and returns its name.
func (c *Cluster) Leader() (name string) {
	c.t.Helper()
	c.await("a leader", func(ctx context.Context) bool {
		leaders := c.leaders(ctx)
		if len(leaders) == 1 {
			name = leaders[0].name
		}
		return len(leaders) == 1
	})
	return name
}

func (c *Cluster) leaders(ctx context.Context) []*member {
	return slices.DeleteFunc(slices.Clone(c.heads), func(head *member) bool { return !c.leads(ctx, head) })
}

func (c *Cluster) leads(ctx context.Context, head *member) bool {
	keys, err := auth.NewKeys([]byte(c.token))
	if _, open := c.fabric.look(everywhere, head.address); err != nil || !open {
		return false
	}
	channel, err := mux.Dialer{Network: c.fabric.from(everywhere), Keys: keys}.Channel(head.address)
	if err != nil {
		return false
	}
	defer channel.Close()
	_, err = pb.NewHeadClient(channel).Describe(ctx, &pb.Empty{})
	return err == nil
}

func (c *Cluster) await(what string, done func(context.Context) bool) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for !done(ctx) {
		if !timing.Pause(ctx, 10*time.Millisecond) {
			c.t.Fatalf("clustertest: waited %v for %s", patience, what)
		}
	}
}

func (c *Cluster) member(name string) *member {
	c.t.Helper()
	m := c.members[name]
	if m == nil {
		c.t.Fatalf("clustertest: there is no head or node %q, only %q", name, slices.Sorted(maps.Keys(c.members)))
	}
	return m
}
