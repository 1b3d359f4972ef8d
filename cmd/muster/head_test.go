package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/clustertest"
)

func TestHeadsChangeAndASnapshotBringsOneBack(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(1, 2)})
	s, file := shell{t, cluster.Context()}, filepath.Join(t.TempDir(), "snapshot")
	s.muster(0, "group create --wait 1m -f", s.file("name: kept\nbundles: [{GPU: 1}]"))
	s.muster(0, "head list --json").holds("0.state=LEADER", "0.votes=true", "0.address="+cluster.Address("head-0"))
	s.muster(2, "head add a,b").says("one at a time")
	s.muster(1, "head add", cluster.Address("node-0")).says("a node, not a head")
	s.muster(1, "head remove", cluster.Address("node-0")).says("not found; the heads are")

	second := cluster.StartHead()
	s.muster(0, "head add", cluster.Address(second)).prints("FOLLOWER")
	s.muster(0, "head remove --json", cluster.Address("head-0")).holds("0.state=LEADER", "0.address="+cluster.Address(second))
	cluster.Kill("head-0")
	s.ctx = cluster.Context()

	s.muster(0, "snapshot save --json", file).holds("groups=1", "missing_files=0")
	if data, err := os.ReadFile(file); err != nil || bytes.Contains(data, []byte(strings.TrimPrefix(cluster.Env()[1], "MUSTER_TOKEN="))) {
		t.Errorf("the snapshot holds the token, or cannot be read: %v", err)
	}
	s.muster(0, "group create --wait 1m -f", s.file("name: lost\nbundles: [{GPU: 1}]"))
	dir := cluster.Wipe(second)
	s.muster(2, "snapshot restore --data-dir", dir, s.file("no snapshot")).says("did not write it")
	s.muster(2, "snapshot restore", file).says("--data-dir is required")
	s.muster(1, "snapshot save --data-dir", dir, file).says("holds no ledger")
	s.muster(0, "snapshot show", file).prints("groups and jobs: 1")
	s.muster(0, "snapshot restore --data-dir", dir, file)
	s.muster(1, "snapshot restore --data-dir", dir, file).says("already holds a ledger")
	cluster.Restart(second)
	s.muster(0, "group create --wait 1m -f", s.file("name: next\nbundles: [{GPU: 1}]"))
	s.muster(0, "group list --json").holds("0.name=kept", "1.name=next", "1.bundles.0.gpus.0=1")
}
