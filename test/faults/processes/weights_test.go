//go:build faults

package processes

import (
	"context"
	"fmt"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/test/faults/internal/lab"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

// Of three models, rank 0 is a trainer, and ranks 1 and 2 are a serving instance. Each byte of a version is its number.
type (
	publish struct{ Version byte }
	// retire has the trainer reuse its memory as soon as it may.
	retire struct{}
	// load is answered with its back end, or its error.
	load struct {
		Offer weights.Offer
		Blow  blow
	}
)

func newModel(ctx context.Context, w *worker.Worker) error {
	opened, err := w.OpenEndpoint()
	if err != nil {
		return err
	}
	endpoint, memory := &trap{Endpoint: opened}, make([]byte, 24*mib)
	tensors := []weights.Tensor{{Name: "all", DType: transport.U8, Shape: []int64{int64(len(memory))}, Host: memory}}
	tellPID(w)
	if w.Rank() == 0 {
		var publication *weights.Publication
		worker.Handle(w, func(ctx context.Context, r publish) (weights.Offer, error) {
			fill(memory, r.Version)
			if publication, err = weights.Publish(ctx, endpoint, uint64(r.Version), tensors); err != nil {
				return weights.Offer{}, err
			}
			return publication.Offer(), nil
		})
		worker.Handle(w, func(ctx context.Context, _ retire) (struct{}, error) {
			defer fill(memory, reused)
			return struct{}{}, publication.Retire(ctx)
		})
		return nil
	}

	instance, err := w.JoinGroup(ctx, "instance", worker.WithMembers(worker.Peer{Role: "model", Rank: 1}, worker.Peer{Role: "model", Rank: 2}))
	if err != nil {
		return err
	}
	receiver := weights.NewReceiver(endpoint)
	worker.Handle(w, func(ctx context.Context, r load) (string, error) {
		endpoint.set(3, func() { _ = r.Blow.strike() }) // The other rank may have struck first.
		result, err := receiver.Load(ctx, r.Offer, weights.Among(instance))
		if err != nil {
			return fmt.Sprint("failed: ", err), nil
		}
		return result.Backend, nil
	})
	worker.Handle(w, func(context.Context, inspect) (string, error) {
		version, held := receiver.Version()
		return fmt.Sprintf("version %d, held %t, whole %t", version, held, holdsOnly(memory, byte(version))), nil
	})
	return receiver.Attach(tensors)
}

func TestPeerDiesOrHangsInAWeightUpdate(t *testing.T) {
	sideBySide(t, startCluster(lab.New(t), dataTimeouts), mishaps("tcp", "shm"), func(c cluster, m mishap) {
		models, b := m.stage(c, "model", 3)
		trainer, instance := models[0], models[1:]
		loadAll := func(ranks client.Actors, r load, want string) {
			outcomes, err := client.CallAll[string](c.Ctx, ranks, r)
			c.Check(err)
			for _, outcome := range outcomes {
				c.says(fmt.Sprint("the outcome of version ", r.Offer.Version), outcome, want)
			}
		}
		wantWhole := func(ranks client.Actors, version int) {
			for _, rank := range ranks {
				c.says(fmt.Sprint("what ", rank, " holds"), call[string](c, rank, inspect{}), fmt.Sprintf("version %d, held true, whole true", version))
			}
		}
		loadAll(instance, load{Offer: call[weights.Offer](c, trainer, publish{1})}, "^"+m.backend+"$")
		call[struct{}](c, trainer, retire{})

		second := load{Offer: call[weights.Offer](c, trainer, publish{2}), Blow: b}
		others := instance
		if m.victim == 1 {
			client.Start[string](c.Ctx, models[1], second)
			others, second.Blow = models[2:], blow{}
		}
		loadAll(others, second, m.blamed(models))
		wantWhole(others, 1)
		if m.victim == 1 {
			call[struct{}](c, trainer, retire{}) // It does not wait for ever for the one that is lost.
		}
		if !c.resume(b) {
			return
		}
		if m.victim == 0 {
			call[struct{}](c, trainer, retire{})
		}
		wantWhole(instance, 1)
		if m.victim == 0 { // The instance's group stands.
			loadAll(instance, load{Offer: call[weights.Offer](c, trainer, publish{3})}, "^"+m.backend+"$")
			wantWhole(instance, 3)
		}
	})
}
