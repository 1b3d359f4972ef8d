package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

// The calls to a rollout instance. All of its ranks get each.
type (
	// Generate stands in for inference: it reads every weight, and fails unless they are a version's.
	Generate struct{ Version uint64 }
	// Stage fetches a version beside the one in use. It has an offer for each rank.
	Stage struct{ Offers []weights.Offer }
	// Commit switches all ranks to the staged version, or none. It must not overlap a Generate.
	Commit struct{}
	// Share offers the version in use to a replica, until the next Commit.
	Share struct{}
)

func newRollout(ctx context.Context, w *worker.Worker) error {
	endpoint, err := w.OpenEndpoint()
	if err != nil {
		return err
	}
	ranks, err := w.JoinGroup(ctx, "tp")
	if err != nil {
		return err
	}
	model := weights.NewReceiver(endpoint)
	// These tensors have no memory, so Attach allocates it. An inference engine would give its own.
	if err := model.Attach(tensorParallel(w.Rank(), w.WorldSize())); err != nil {
		return err
	}

	worker.Handle(w, func(_ context.Context, r Generate) (none struct{}, _ error) {
		if version, held := model.Version(); !held || version != r.Version {
			return none, fmt.Errorf("version %d is not in use", r.Version)
		}
		for _, t := range model.Tensors() {
			if !bytes.Equal(t.Host, contents(t, r.Version)) {
				return none, fmt.Errorf("%s is wrong in version %d", t.Name, r.Version)
			}
		}
		return none, nil
	})
	worker.Handle(w, func(ctx context.Context, r Stage) (weights.Result, error) {
		return model.Stage(ctx, r.Offers[w.Rank()])
	})
	worker.Handle(w, func(ctx context.Context, _ Commit) (uint64, error) {
		return model.Commit(ctx, weights.Among(ranks))
	})
	worker.Handle(w, func(ctx context.Context, _ Share) (weights.Offer, error) {
		publication, err := model.Publish(ctx)
		if err != nil {
			return weights.Offer{}, err
		}
		return publication.Offer(), nil
	})
	return nil
}
