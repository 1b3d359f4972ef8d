package worker_test

import (
	"context"
	"fmt"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

// Three actors form a group, and add up their ranks. A program would call worker.Main, and then client.Dial.
func Example() {
	type Sum struct{}
	worker.Register("adder", func(ctx context.Context, w *worker.Worker) error {
		ranks, err := w.JoinGroup(ctx, "all")
		worker.Handle(w, func(ctx context.Context, _ Sum) (byte, error) {
			value := []byte{byte(w.Rank())}
			err := ranks.AllReduce(ctx, transport.Sum, transport.HostTensor(transport.U8, value))
			return value[0], err
		})
		return err
	})

	t := testkit.BeginExample() // A test has its own.
	defer t.End()
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(1, 0)})
	ctx := cluster.Context()
	group, err := cluster.Client().Reserve(ctx, placement.Request{Bundles: placement.Repeat(3, placement.Resources{"CPU": 1})})
	if err != nil {
		t.Fatal(err)
	}
	adders, err := group.Spawn(ctx, "adder")
	if err != nil {
		t.Fatal(err)
	}
	fmt.Println(client.CallAll[byte](ctx, adders, Sum{}))
	// Output: [3 3 3] <nil>
}
