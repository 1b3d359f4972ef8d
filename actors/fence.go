package actors

import (
	"fmt"

	"github.com/muster/muster/internal/pb"
)

// obeys returns nil if a node that has followed orders up to known may follow
// one given under fence. A node with no known fence holds nothing that an order could harm.
func obeys(known, fence *pb.Fence) error {
	switch {
	case known == nil:
		return nil
	case fence.GetCluster() != known.Cluster:
		return fmt.Errorf("the node holds bundles of cluster %s, and the head leads cluster %s: "+
			"start the head on its earlier data folder, or restart the node to give those bundles up", known.Cluster, fence.GetCluster())
	case fence.Term < known.Term:
		return fmt.Errorf("the head leads term %d, and the node has had orders in term %d", fence.Term, known.Term)
	default:
		return nil
	}
}
