package clustertest_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/worker"
)

// An actor that may restart moves off a node that hangs.
func Example() {
	worker.Register("locator", func(_ context.Context, w *worker.Worker) error {
		worker.Handle(w, func(context.Context, struct{}) (string, error) { return w.Node(), nil })
		return nil
	})
	t := testkit.BeginExample() // A test has its own.
	defer t.End()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(2, 8)})
	ctx := cluster.Context()
	group, err := cluster.Client().Reserve(ctx, placement.Request{Bundles: []placement.Resources{{"GPU": 8}}})
	if err != nil {
		t.Fatal(err)
	}
	actors, err := group.Spawn(ctx, "locator", client.WithMaxRestarts(1))
	if err != nil {
		t.Fatal(err)
	}

	hung := actors[0].Node()
	cluster.Pause(hung)
	cluster.WaitFor(hung, client.NodeDead)
	for {
		// A call that meets the fault fails, and is never sent again.
		if node, err := client.Call[string](ctx, actors[0], struct{}{}); err == nil && node != hung {
			fmt.Println("it has moved")
			break
		}
	}
	// Output: it has moved
}

// Groups come and go while heads and nodes are killed, paused and parted.
func ExampleCluster_Shake() {
	t := testkit.BeginExample() // A test has its own.
	defer t.End()
	cluster := clustertest.Start(t, clustertest.Config{Heads: 3, Nodes: clustertest.Nodes(4, 8)})
	c, placed := cluster.Client(), 0
	cluster.Shake(clustertest.Chaos{Steps: 20}, func(ctx context.Context, random *rand.Rand) {
		for ctx.Err() == nil {
			brief, cancel := context.WithTimeout(ctx, time.Second)
			request := placement.Request{Bundles: placement.Repeat(1+random.IntN(4), placement.Resources{"GPU": 2})}
			if group, err := c.Reserve(brief, request); err == nil && group.Release(ctx) == nil {
				placed++
			}
			cancel()
		}
	})
	if placed == 0 {
		t.Error("nothing was placed")
	}
}
