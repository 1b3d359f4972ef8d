package cluster_test

import (
	"fmt"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/testkit"
)

// Gossip as a program sees it: a node that hangs keeps its port open, and is found out all the same.
func Example() {
	t := testkit.BeginExample() // A test has its own.
	defer t.End()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(3, 0)})
	cluster.Pause("node-1")
	cluster.WaitFor("node-1", client.NodeDead)

	nodes, err := cluster.Client().Nodes(cluster.Context())
	if err != nil {
		t.Fatal(err)
	}
	fmt.Println(nodes[1].Name, nodes[1].State)
	// Output: node-1 DEAD
}
