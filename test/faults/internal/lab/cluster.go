//go:build faults

package lab

import (
	"slices"

	"github.com/muster/muster/client"
)

// StartNode waits until a node of 8 simulated GPUs has joined.
func (r Rig) StartNode(name, join string) *Process { return r.StartNodeOf("", name, join) }

// StartNodeOf is StartNode for the program in a folder of [Link], which ends in a slash.
func (r Rig) StartNodeOf(folder, name, join string) *Process {
	return r.Start("%snode --name %s --data-dir %[2]s --simulate-gpus 8 --cpus 1000 --join %s", folder, name, join).Prints("joined the cluster")
}

// Dial waits for a leader. The client is closed when the test ends.
func (r Rig) Dial(heads string, opts ...client.Option) (c *client.Client) {
	r.Helper()
	r.Eventually("a leader", func() bool {
		c, _ = client.Dial(r.Ctx, append([]client.Option{client.WithAddress(heads), client.WithToken(Token), client.WithNotices(nil)}, opts...)...)
		return c != nil
	})
	r.Cleanup(func() { _ = c.Close() }) // The test may have left no head to tell.
	return c
}

// Leader waits until three heads vote and answer, and returns the index in addresses of the one that leads.
func (r Rig) Leader(c *client.Client, addresses []string) (leader int) {
	r.Helper()
	r.Eventually("three heads", func() bool {
		heads, err := c.Heads(r.Ctx)
		r.Check(err)
		for _, head := range heads {
			if head.State == client.HeadLeader {
				leader = slices.Index(addresses, head.Address)
			} else if head.State != client.HeadFollower {
				return false
			}
		}
		return len(heads) == 3
	})
	return leader
}
