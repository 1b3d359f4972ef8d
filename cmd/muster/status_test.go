package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
)

func TestStatusEventsAndWorkers(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(4, 2)})
	s := shell{t, cluster.Context()}
	s.muster(0, "status").prints("Nodes: 4 alive", "0 used, 8 free, of 8 (simulated)", "Nothing waits")

	s.muster(0, "run --detach --name serve --workers 3 --gpus 0.5 --wait 1m --selector muster/node=node-0 sleep 600")
	s.muster(7, "run --name bad --selector muster/node=node-0 sh -c", "exit 7")
	s.muster(0, "run --detach --name huge -n lab --gpus 8 true")
	s.muster(0, "node drain node-1")
	cluster.FailGPU("node-2", 1, "Xid 79"+controls)
	cluster.Kill("node-3")
	cluster.WaitFor("node-3", client.NodeDead)
	for node, kind := range map[string]client.EventKind{"node-2": client.EventGPUFailed, "node-3": client.EventDied} {
		for event, err := range cluster.Client().FollowEvents(s.ctx, client.EventFilter{Node: node}) {
			if err != nil || event.Kind == kind {
				break
			}
		}
	}

	s.muster(0, "status").isHarmless().prints("leads Nodes: 2 alive, 1 draining, 1 dead", "1.5 used, 1.5 free, 2 draining, 1 out of service, of 6",
		"Jobs: 1 running, 1 pending, 1 failed", "Waiting: - job huge -n lab (", "infeasible: bundle 0 needs 8 GPUs",
		"Problems: - node node-2 has simulated GPU 1 out of service: Xid 79", "- node node-3 is dead: ", `- job "bad" failed: worker rank 0 on node node-0: exit code 7`)
	s.muster(0, "status --json").holds("heads.0.state=LEADER", "nodes.dead=1", "gpus.used=1.5", "gpus.simulated=6", "jobs.failed=1",
		"waiting_count=1", "waiting.0.namespace=lab", "problem_count=3", "problems.2.subject=job")

	s.muster(0, "workers").prints("job serve worker 0 2", "node-0 1 (simulated)")
	s.muster(0, "workers -A --json").holds("0.job=serve", "1.rank=1", "3.namespace=lab", "3.state=WAITING")
	s.muster(0, "workers --job bad").prints("EXITED node-0 - 1 0 exit code 7")
	s.muster(0, "workers --node node-1 --json").prints("[]")
	s.muster(1, "workers --group other").says("not found")

	s.muster(0, "events").isHarmless().prints(`placed job "serve" was placed on node-0 (simulated GPUs 0-1)`, "INFO draining node node-1", "ERROR died node node-3")
	s.muster(0, "events --job bad --last 1 --since 1h --json").holds("kind=failed", "severity=ERROR", "subject=job", "name=bad", "namespace=default", "node=node-0")
	if later := s.muster(0, "events --since 2999-01-01").stdout; later != "" {
		t.Errorf("the future holds %s", later)
	}
	s.muster(1, "events --job huge").says("not found")
	for _, bad := range []string{"events serve", "events --job=", "events --last 0", "events --since soon", "workers --job a --node b"} {
		s.muster(2, bad)
	}
}

func TestStatusWithoutAClusterSaysWhatToDo(t *testing.T) {
	t.Parallel()
	shell{t, t.Context()}.muster(1, "status").says("cannot reach", "`muster up`")
}

func TestStatusFitsOneScreen(t *testing.T) {
	for _, words := range []int{1, 12, 200} {
		text := strings.Repeat("reasoning ", words) + strings.Repeat("x", words)
		for _, n := range [][2]int{{20, 20}, {20, 0}, {1, 20}, {3, 3}} {
			status := client.Status{
				Jobs:    client.JobCounts{Pending: 100_000, Running: 100_000, Degraded: 1000, Stopping: 1000, Succeeded: 1000, Failed: 1000, Stopped: 1000},
				Waiting: slices.Repeat([]client.WaitInfo{{Reason: text}}, n[0]), WaitingCount: n[0] * n[0],
				Problems: slices.Repeat([]client.Problem{{Message: text}}, n[1]), ProblemCount: n[1] * n[1],
			}
			lines := statusScreen(status, 80)
			screen := strings.Join(lines, "\n")
			if len(lines) > 23 || slices.ContainsFunc(lines, func(line string) bool { return len(line) > 80 }) ||
				!strings.Contains(screen, "Waiting:\n- ") || strings.Contains(screen, "Problems:\n- ") != (n[1] > 0) || !strings.Contains(screen, "more; see") {
				t.Errorf("%d words, and %v items:\n%s", words, n, screen)
			}
		}
	}
}
