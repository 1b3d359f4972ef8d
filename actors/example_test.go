package actors_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/worker"
)

// Supervision as a program sees it: the worker actor panics, its bundle reports that, and its group orders the next generation.
func Example() {
	worker.Register("fragile", func(_ context.Context, w *worker.Worker) error {
		worker.Handle(w, func(_ context.Context, by int) (uint64, error) { return w.Generation() / uint64(by), nil })
		return nil
	})

	t := testkit.BeginExample() // A test has its own.
	defer t.End()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(1, 1)})
	ctx := cluster.Context()
	group, err := cluster.Client().Reserve(ctx, placement.Request{Bundles: []placement.Resources{{"GPU": 1}}})
	if err != nil {
		t.Fatal(err)
	}
	fragile, err := group.Spawn(ctx, "fragile", client.WithMaxRestarts(1))
	if err != nil {
		t.Fatal(err)
	}
	_, err = client.Call[uint64](ctx, fragile[0], 0)
	fmt.Println(errors.Is(err, client.ErrPanic))
	fmt.Println(client.Call[uint64](ctx, fragile[0], 1))
	// Output:
	// true
	// 2 <nil>
}
