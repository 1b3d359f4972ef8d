//go:build faults

// Command member is a user's program, which the test of an upgrade links as each release.
//
//	member train FILE   is a rank of a gang that all-reduces for ever, and adds a line to FILE for each step
//	member drive OTHER  spawns an actor of its own binary and one of OTHER, and has each load weights from the other
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

func main() {
	worker.Register("model", newModel)
	worker.Main()
	map[string]func(context.Context, string){"train": train, "drive": drive}[os.Args[1]](context.Background(), os.Args[2])
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func train(ctx context.Context, path string) {
	w := must(worker.Attach(ctx))
	group := must(w.JoinGroup(ctx, "all"))
	steps := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	for range time.Tick(20 * time.Millisecond) {
		sum := []byte{byte(1 + w.Rank())}
		must(0, group.AllReduce(ctx, transport.Sum, transport.HostTensor(transport.U8, sum)))
		must(fmt.Fprintf(steps, "generation %d of %s has the sum %d\n", w.Generation(), release.Version, sum[0]))
	}
}

type publish struct{}

// newModel publishes its release's version as its weights, and answers a load with what has arrived.
func newModel(_ context.Context, w *worker.Worker) error {
	tensors := func(data []byte) []weights.Tensor {
		return []weights.Tensor{{Name: "version", DType: transport.U8, Shape: []int64{int64(len(data))}, Host: data}}
	}
	own, loaded := fmt.Appendf(nil, "%-32s", release.Version), make([]byte, 32)
	endpoint := must(w.OpenEndpoint())
	receiver := weights.NewReceiver(must(w.OpenEndpoint()))
	worker.Handle(w, func(ctx context.Context, _ publish) (weights.Offer, error) {
		return must(weights.Publish(ctx, endpoint, 1, tensors(own))).Offer(), nil
	})
	worker.Handle(w, func(ctx context.Context, offer weights.Offer) (string, error) {
		_, err := receiver.Load(ctx, offer)
		return fmt.Sprintf("%s has loaded %s", release.Version, bytes.TrimSpace(loaded)), err
	})
	return receiver.Attach(tensors(loaded))
}

func drive(ctx context.Context, other string) {
	c := must(client.Dial(ctx))
	defer c.Close()
	group := must(c.Reserve(ctx, placement.Request{Strategy: placement.StrictSpread, Bundles: placement.Repeat(2, placement.Resources{"CPU": 1})}))
	models := client.Actors{
		must(group.Spawn(ctx, "model", client.InBundles(0)))[0],
		must(group.Spawn(ctx, "model", client.InBundles(1), client.WithBinary(other)))[0],
	}
	for i, offer := range must(client.CallAll[weights.Offer](ctx, models, publish{})) {
		fmt.Println(must(client.Call[string](ctx, models[1-i], offer)))
	}
}
