package main

import (
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
)

func TestJobThatHasLostANodeShowsAsDegraded(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(2, 1)})
	s := shell{t, cluster.Context()}
	s.muster(0, "job submit --wait 1m -f", s.file(`
name: serve
roles:
  server: {workers: 2, instance_size: 1, min_instances: 1, resources: {GPU: 1}, command: [sleep, "600"]}
`))
	cluster.Kill("node-1")
	cluster.WaitFor("node-1", client.NodeDead)
	s.muster(0, "job list").prints("RUNNING (degraded)")
	s.muster(0, "job status serve").prints("State: RUNNING (degraded)", "Reason:")
	s.muster(0, "job status serve --json").holds("state=RUNNING", "degraded=true")
}
