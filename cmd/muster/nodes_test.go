package main

import (
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/placement"
)

func TestNodesShowsHardware(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: []clustertest.Node{
		{Name: "a", Machine: "nvlink-pairs", NodeRank: new(1)},
		{Name: "b", Machine: "pcie", NodeRank: new(0), Labels: map[string]string{placement.GPUModelLabel: "L40"}},
	}})
	s := shell{t, cluster.Context()}
	s.muster(0, "nodes --json").holds("0.node_rank=1", "1.node_rank=0", "0.wiring.nics=[mlx5_0 mlx5_1]",
		"0.wiring.matrix.1=NV12 X NODE NODE SYS SYS SYS SYS PHB SYS", "0.labels=map[muster/gpu-model:Simulated-GPU muster/node:a]",
		"1.labels=map[muster/gpu-model:L40 muster/node:b]")
	s.muster(0, "nodes").prints("a ALIVE", "1 NV12/NODE/SYS, 2 NICs", "0 PIX/PXB/SYS, 2 NICs")
}

func TestPlanOnTheListingEqualsTheLivePlan(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: []clustertest.Node{
		{Name: "a", Machine: "nvlink-pairs", NodeRank: new(2)},
		{Name: "b", Machine: "pcie", NodeRank: new(1), Resources: placement.Resources{"NPU": 2}},
		{Name: "c", Machine: "nvswitch", NodeRank: new(0)},
	}})
	s := shell{t, cluster.Context()}
	s.muster(0, "group create -f", s.file("name: resident\nbundles: [{GPU: 0.5}]\nbundle_label_selector: [{muster/node: c}]"))
	s.muster(0, "node drain c --deadline 1h --detach")
	s.muster(0, "group create -f", s.file("bundles: [{GPU: 1}, {GPU: 0.25}]\nbundle_label_selector: [{muster/node: b}, {muster/node: b}]"))
	cluster.FailGPU("a", 1, "Xid 79")
	var nodes output
	testkit.Eventually(t, "the fault to be listed", func() bool {
		nodes = s.muster(0, "nodes --json")
		return strings.Contains(nodes.stdout, "Xid 79")
	})
	nodes.prints(`"deadline": "`).holds("0.gpus.1.fault=Xid 79", "0.gpus.1.available=0", "0.available.GPU=7", "0.resources.GPU=8", "2.state=DRAINING")

	offline, listing := shell{t, t.Context()}, s.file(nodes.stdout)
	for request, code := range map[string]int{
		"bundles: [{GPU: 2}]\nbundle_label_selector: [{muster/node: a}]": 0,
		"bundles: [{GPU: 4}, {GPU: 4}]":                                  0,
		"bundles: [{GPU: 7}, {GPU: 0.5}, {NPU: 1}]":                      0,
		"bundles: [{GPU: 1}]\nbundle_label_selector: [{muster/node: c}]": 3,
		"bundles: [{GPU: 8}]\nbundle_label_selector: [{muster/node: a}]": 3,
	} {
		file := s.file(request)
		if live, planned := s.muster(code, "plan --json -f", file), offline.muster(code, "plan --json --nodes", listing, "-f", file); live.stdout != planned.stdout {
			t.Errorf("%s\nlive: %s\non the listing: %s", request, live.stdout, planned.stdout)
		}
	}
}

func TestNodeNotes(t *testing.T) {
	var text strings.Builder
	tab := &table{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	drawNode(tab, client.NodeInfo{
		Name: "a", State: client.NodeDraining, Drain: &client.DrainInfo{Deadline: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)},
		GPUs: []client.GPUInfo{{Index: 2, Model: "H100"}, {Index: 3, Fault: "lost"}},
	})
	drawNode(tab, client.NodeInfo{Name: "b", State: client.NodeDead, Cause: "left the cluster", Drain: &client.DrainInfo{}})
	if err := tab.Flush(); err != nil {
		t.Fatal(err)
	}
	output{t: t, stdout: text.String()}.prints("H100 -", "what is left moves at 2030-01-02T03:04:05Z; GPU 3: lost", "left the cluster; drained")
}
