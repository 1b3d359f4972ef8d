package main

import (
	"context"
	"fmt"

	"github.com/muster/muster/internal/local"
)

var nodeNames = []string{"a", "b", "c"}

// startCluster starts real head and node processes, on free ports and with a token of their own.
func startCluster(ctx context.Context, bin string, gpus allotment) (*local.Cluster, error) {
	var nodes []local.Node
	for i, name := range nodeNames {
		node := gpus.give(i)
		node.Name, node.CPUs, node.Env["NCCL_SOCKET_IFNAME"] = name, new(4.0), "lo"
		nodes = append(nodes, node)
	}
	cluster, err := local.Start(ctx, bin, nodes)
	if err == nil {
		fmt.Println("Started a head on", cluster.Address)
	}
	return cluster, err
}
