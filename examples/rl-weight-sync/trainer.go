package main

import (
	"context"

	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

// The calls to a trainer. All of its ranks get each.
type (
	// Train takes a step, and offers the new weights as the version of that number.
	Train struct{ Step uint64 }
	// Retire ends the offer, so that the weights may change again.
	Retire struct{}
)

// An optimizer returns the bytes of a tensor after a step.
type optimizer func(t weights.Tensor, step uint64) []byte

func newTrainer(optimize optimizer) worker.Constructor {
	return func(ctx context.Context, w *worker.Worker) error {
		endpoint, err := w.OpenEndpoint()
		if err != nil {
			return err
		}
		ranks, err := w.JoinGroup(ctx, "fsdp")
		if err != nil {
			return err
		}
		tensors := fsdp(w.Rank(), w.WorldSize())

		var publication *weights.Publication
		worker.Handle(w, func(ctx context.Context, r Train) (_ weights.Offer, err error) {
			for i, t := range tensors {
				tensors[i].Host = optimize(t, r.Step)
			}
			// Each rank serves its own shards, and nobody gathers the model.
			if publication, err = weights.Publish(ctx, endpoint, r.Step, tensors, weights.Among(ranks)); err != nil {
				return weights.Offer{}, err
			}
			return publication.Offer(), nil
		})
		worker.Handle(w, func(ctx context.Context, _ Retire) (none struct{}, _ error) { return none, publication.Retire(ctx) })
		return nil
	}
}
