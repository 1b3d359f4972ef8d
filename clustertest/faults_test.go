package clustertest

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

func TestPauseStopsANodesProcessesAndUnpauseLosesNothing(t *testing.T) {
	t.Parallel()
	c := Start(t, Config{Nodes: Nodes(1, 0)})
	j, err := c.Client().Submit(c.Context(), job.Spec{Roles: []job.Role{{Name: "main", Command: []string{"sh", "-c", "sleep 600 & echo $!; wait"}}}})
	if err != nil {
		t.Fatal(err)
	}
	var child string
	for line, err := range j.FollowLogs(c.Context()) {
		if child = line.Text; err != nil {
			t.Fatal(err)
		}
		break
	}
	awaitState := func(state string) {
		c.await("the worker's child to be "+state, func(context.Context) bool {
			status, _ := os.ReadFile("/proc/" + child + "/status")
			return strings.Contains(string(status), state)
		})
	}
	c.Pause("node-0")
	c.Heal()
	awaitState("(stopped)")
	c.WaitFor("node-0", client.NodeDead)
	c.Unpause("node-0")
	c.WaitFor("node-0", client.NodeAlive)
	awaitState("(sleeping)")
}

func TestCutBetweenTwoNodesEndsTheirCollective(t *testing.T) {
	t.Parallel()
	c := Start(t, Config{Nodes: Nodes(2, 1)})
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	groups := make(chan transport.Group, 2)
	worker.Register("rank", func(ctx context.Context, w *worker.Worker) error {
		group, err := w.JoinGroup(ctx, "all")
		groups <- group
		return err
	})
	placed, err := c.Client().Reserve(ctx, placement.Request{Bundles: placement.Repeat(2, placement.Resources{placement.GPU: 1})})
	if err == nil {
		_, err = placed.Spawn(ctx, "rank")
	}
	if err != nil {
		t.Fatal(err)
	}
	c.Cut("node-0", "node-1")
	errs := make(chan error, 2)
	for range 2 {
		go func() { errs <- (<-groups).Barrier(ctx) }()
	}
	for range 2 {
		if err := <-errs; !errors.Is(err, transport.ErrPeerLost) {
			t.Errorf("a barrier across the cut gave %v", err)
		}
	}
}
