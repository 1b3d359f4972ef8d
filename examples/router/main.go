// Command router serves requests from a pool of prefill workers and a pool of decode
// workers. Under load it kills a decode worker in the middle of a transfer, and turns a
// prefill worker into a decode worker to make up for it. It fails if a request is lost,
// a byte is wrong, or a block stays held.
//
// It needs 4 GPUs. Simulated ones will do: it computes on CPUs.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/client"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/worker"
)

const (
	// inFlight is how many requests are served at once.
	inFlight = 8
	// calm is how many are sent before the trouble, and again after it.
	calm = 40
)

func init() {
	worker.Register("prefill", newServer(kvcache.Prefill))
	worker.Register("decode", newServer(kvcache.Decode))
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
	defer c.Close() // The group, and its actors, end with the client.

	group, err := c.Reserve(ctx, placement.Request{Strategy: placement.Spread, Bundles: placement.Repeat(4, placement.Resources{"GPU": 1})})
	if err != nil {
		return err
	}
	concurrent := client.WithConcurrency(2 * inFlight) // With room for the calls that are not requests.
	prefill, err := group.Spawn(ctx, "prefill", client.InBundles(0, 1), concurrent)
	if err != nil {
		return err
	}
	decode, err := group.Spawn(ctx, "decode", client.InBundles(2, 3), concurrent)
	if err != nil {
		return err
	}

	r := newRouter(prefill, decode)
	if err := load(ctx, r, out); err != nil {
		return err
	}
	r.account(out)
	if err := r.audit(ctx); err != nil {
		return err
	}
	fmt.Fprintln(out, "no block is held")
	return nil
}

// load keeps the router busy before, during and after the trouble.
func load(ctx context.Context, r *router, out io.Writer) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(inFlight)
	var over atomic.Bool
	for sent, after := 0, 0; after < calm && ctx.Err() == nil; sent++ {
		if sent == calm {
			tasks.Go(func() error {
				defer over.Store(true)
				return trouble(ctx, r, out)
			})
		}
		if over.Load() {
			after++
		}
		tasks.Go(func() error { return r.serve(ctx, fmt.Sprint("request-", sent)) })
	}
	return tasks.Wait()
}

// trouble kills a decode worker that has half of a request, and replaces it from the prefill pool.
func trouble(ctx context.Context, r *router, out io.Writer) error {
	prefill, decode := r.pool(kvcache.Prefill), r.pool(kvcache.Decode)
	stalled, err := client.Call[Prefill](ctx, prefill[0], Stall{})
	if err != nil {
		return err
	}
	victim := decode[stalled.To.Rank]
	if _, err := client.Call[struct{}](ctx, victim, Die{}); !lost(err) {
		return fmt.Errorf("%v did not die: %w", victim, err)
	}
	fmt.Fprintf(out, "killed %v in the middle of %s\n", victim, stalled.ID)

	if err := r.switchRole(ctx, prefill[1], kvcache.Decode); err != nil {
		return err
	}
	fmt.Fprintf(out, "switched %v to decode\n", prefill[1])
	return nil
}
