// Command disaggregated is prefill/decode serving in miniature. It reserves GPUs
// on three nodes, sends a model's weights to a prefill worker and two decode
// workers, and moves one request's KV cache to each decode worker. On real GPUs
// the tensors stay in device memory, and the decode workers' weights go over NCCL.
//
//	disaggregated MODEL
//
// MODEL is a safetensors file or a Hugging Face model folder, which the source's node can read.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/muster/muster/client"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

func init() {
	worker.Register("source", newSource)
	worker.Register("prefill", newPrefill)
	worker.Register("decode", newDecode)
}

func main() {
	worker.Main() // Serves and exits in a worker process; returns at once in the driver.
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: disaggregated MODEL")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, model string) error {
	if _, err := weights.Inspect(model); err != nil { // Reserve nothing for a bad checkpoint.
		return err
	}
	c, err := client.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()

	group, err := c.Reserve(ctx, placement.Request{
		Strategy: placement.StrictSpread,
		Bundles:  placement.Repeat(3, placement.Resources{"GPU": 1, "CPU": 1}),
	})
	if err != nil {
		return err
	}
	for _, bundle := range group.Bundles() {
		fmt.Println(bundle)
	}
	source, err := group.Spawn(ctx, "source", client.InBundles(0))
	if err != nil {
		return err
	}
	prefill, err := group.Spawn(ctx, "prefill", client.InBundles(0))
	if err != nil {
		return err
	}
	decoders, err := group.Spawn(ctx, "decode", client.InBundles(1, 2))
	if err != nil {
		return err
	}
	if err := connect(ctx, group, slices.Concat(source, decoders)); err != nil {
		return err
	}

	offer, err := client.Call[weights.Offer](ctx, source[0], Publish{Path: model})
	if err != nil {
		return err
	}
	receivers := slices.Concat(prefill, decoders)
	loads, err := client.CallAll[weights.Result](ctx, slices.Concat(receivers, source), offer) // Over NCCL, the source takes part.
	if err != nil {
		return err
	}
	for i, receiver := range receivers {
		fmt.Printf("weights to %v: %v\n", receiver, loads[i])
		for _, note := range loads[i].Notes {
			fmt.Println("  note:", note)
		}
	}

	for _, decode := range decoders {
		moved, err := handOver(ctx, prefill[0], decode, fmt.Sprint("request-", decode.Rank()))
		if err != nil {
			return err
		}
		fmt.Printf("KV cache to %v: %v\n", decode, moved)
	}

	if err := group.Release(ctx); err != nil {
		return err
	}
	fmt.Println("released the group")
	return nil
}

// handOver moves one request's cache. Only these small messages pass through the driver.
func handOver(ctx context.Context, prefill, decode *client.Actor, id string) (moved transport.Result, err error) {
	from, err := client.Call[kvcache.Peer](ctx, prefill, Locate{})
	if err != nil {
		return moved, err
	}
	to, err := client.Call[kvcache.Peer](ctx, decode, Expect{ID: id, From: from})
	if err != nil {
		return moved, err
	}
	if _, err := client.Call[struct{}](ctx, prefill, Prefill{ID: id, To: to}); err != nil {
		return moved, err
	}
	return client.Call[transport.Result](ctx, decode, Decode{ID: id})
}
