package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/client"
	"github.com/muster/muster/weights"
)

const betweenRequests = 10 * time.Millisecond

// A fleet is the driver's view of the rollout instances. Only small messages pass through it.
type fleet struct {
	out       io.Writer
	instances []client.Actors
	version   uint64 // What they serve, or 0 before the first update.
}

// update brings every instance to the trainer's version. Only the commit holds up serving.
func (f *fleet) update(ctx context.Context, offer weights.Offer) error {
	all := slices.Concat(f.instances...)
	if err := f.stage(ctx, all, slices.Repeat([]weights.Offer{offer}, rolloutRanks)); err != nil {
		return err
	}
	f.version = offer.Version
	return tell(ctx, all, Commit{})
}

// add has each rank of a replica load from the same rank of a running instance.
func (f *fleet) add(ctx context.Context, replica client.Actors) error {
	offers, err := client.CallAll[weights.Offer](ctx, f.instances[0], Share{})
	if err != nil {
		return err
	}
	if err := f.stage(ctx, replica, offers); err != nil {
		return err
	}
	f.instances = append(f.instances, replica)
	return tell(ctx, replica, Commit{})
}

// stage keeps the fleet serving while some ranks fetch a version, each from the offer for its rank.
func (f *fleet) stage(ctx context.Context, ranks client.Actors, offers []weights.Offer) error {
	staged := make(chan struct{})
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		defer close(staged)
		results, err := client.CallAll[weights.Result](ctx, ranks, Stage{Offers: offers})
		if err != nil {
			return err
		}
		for i, result := range results {
			fmt.Fprintf(f.out, "version %d to %v: %v, from %s\n", offers[0].Version, ranks[i], result, senders(result))
		}
		return nil
	})
	tasks.Go(func() error {
		for f.version > 0 {
			if err := f.serve(ctx); err != nil {
				return err
			}
			select {
			case <-staged:
				return nil
			case <-time.After(betweenRequests):
			}
		}
		return nil
	})
	return tasks.Wait()
}

func (f *fleet) serve(ctx context.Context) error {
	return tell(ctx, slices.Concat(f.instances...), Generate{Version: f.version})
}

// senders lists the trainer ranks, or the rollout ranks that passed the bytes on, by role and rank alone.
func senders(result weights.Result) string {
	names := slices.Sorted(maps.Keys(result.Sources))
	for i, name := range names {
		names[i], _, _ = strings.Cut(name, " on node ")
	}
	return strings.Join(names, ", ")
}
