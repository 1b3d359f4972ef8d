// Command rl-weight-sync is the weight traffic of reinforcement learning. After each step, a trainer of
// 3 FSDP ranks feeds a rollout instance of TP 2, which serves all the while. Midway a replica joins, and
// loads from the running instance. It fails if any rank ever serves a byte that is not its version's.
//
// It needs a cluster with 2 free CPUs, and no GPU: go run ./examples/rl-weight-sync
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

const trainerRanks, rolloutRanks, steps = 3, 2, 4

func init() {
	worker.Register("trainer", newTrainer(contents))
	worker.Register("rollout", newRollout)
	worker.Register("replica", newRollout)
}

func main() {
	worker.Main() // Serves and exits in a worker process; returns at once in the driver.
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	c, err := client.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close() // The groups, and their actors, end with the client.

	trainer, err := start(ctx, c, "trainer", trainerRanks)
	if err != nil {
		return err
	}
	rollout, err := start(ctx, c, "rollout", rolloutRanks)
	if err != nil {
		return err
	}
	f := &fleet{out: out, instances: []client.Actors{rollout}}

	for step := uint64(1); step <= steps; step++ {
		offers, err := client.CallAll[weights.Offer](ctx, trainer, Train{Step: step})
		if err != nil {
			return err
		}
		if err := f.update(ctx, offers[0]); err != nil { // Every rank has the same offer.
			return err
		}
		if err := tell(ctx, trainer, Retire{}); err != nil {
			return err
		}
		if step == steps/2 { // The trainer offers nothing now.
			replica, err := start(ctx, c, "replica", rolloutRanks)
			if err != nil {
				return err
			}
			if err := f.add(ctx, replica); err != nil {
				return err
			}
		}
	}
	if err := f.serve(ctx); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d instances serve version %d, and every byte was right\n", len(f.instances), f.version)
	return nil
}

// start reserves room for the ranks of one instance, and spawns them.
func start(ctx context.Context, c *client.Client, kind string, ranks int) (client.Actors, error) {
	group, err := c.Reserve(ctx, placement.Request{Strategy: placement.Spread, Bundles: placement.Repeat(ranks, placement.Resources{"CPU": 0.25})})
	if err != nil {
		return nil, err
	}
	return group.Spawn(ctx, kind, client.WithConcurrency(2)) // One call serves while another stages.
}

// tell makes a call to all actors at once, for its effect alone.
func tell(ctx context.Context, actors client.Actors, request any) error {
	_, err := client.CallAll[struct{}](ctx, actors, request)
	return err
}
