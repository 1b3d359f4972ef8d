package clustertest

import (
	"fmt"
	"os"
)

// StartHead starts one more head, as `head --standby` does, and returns its name. It is none
// of the cluster's until [client.Client.AddHead] has been given its [Cluster.Address].
func (c *Cluster) StartHead() (name string) {
	c.t.Helper()
	m := c.newMember(fmt.Sprint("head-", len(c.heads)), c.runHead)
	m.standby, c.heads = true, append(c.heads, m)
	c.Restart(m.name)
	return m.name
}

// Address returns where a head or node listens.
func (c *Cluster) Address(name string) string {
	c.t.Helper()
	return c.member(name).address
}

// Wipe kills a head or node, and removes its data folder, as when a disk is lost.
// It returns the folder's path. [Cluster.Restart] starts it on what is there by then.
func (c *Cluster) Wipe(name string) (dir string) {
	c.t.Helper()
	m := c.member(name)
	c.kill(m)
	if err := os.RemoveAll(m.dir); err != nil {
		c.t.Fatalf("clustertest: %v", err)
	}
	return m.dir
}
