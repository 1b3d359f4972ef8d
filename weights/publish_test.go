package weights_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

func TestEveryRankLearnsWhyAVersionIsNotOffered(t *testing.T) {
	trainer := teamOf(t, times(3, func(int) *rank { return overTCP.rank(t, "trainer", tp(0, 1)) })...)
	for _, test := range []struct {
		culprit int
		spoil   func(version *uint64, tensor *weights.Tensor)
		target  error
		words   string
	}{
		{0, func(_ *uint64, t *weights.Tensor) { t.Host = t.Host[1:] }, nil, "but Host has"},
		{2, func(_ *uint64, t *weights.Tensor) { t.Host = t.Host[1:] }, nil, "but Host has"},
		{1, func(version *uint64, _ *weights.Tensor) { *version++ }, weights.ErrMismatch, "rank 1 publishes version 2, but rank 0 version 1"},
		{1, func(_ *uint64, t *weights.Tensor) { t.DType = transport.F16 }, weights.ErrMismatch, `"embedding" is F16 [101 32] on rank 1, but BF16 [101 32] on rank 0`},
		{2, func(_ *uint64, t *weights.Tensor) { t.Host[0]++ }, weights.ErrMismatch, `"embedding": ranks 0 and 2 hold different bytes for [0:101, 0:32]`},
	} {
		for i, err := range trainer.each(func(i int, r *rank, among weights.Option) error {
			r.train(reference{version: 1})
			version, tensors := uint64(1), slices.Clone(r.tensors)
			if i == test.culprit {
				test.spoil(&version, &tensors[0])
			}
			return errorOf(weights.Publish(t.Context(), r.endpoint, version, tensors, among))
		}) {
			wantError(t, err, test.target, test.words)
			if left := trainer.ranks[i].endpoint.registered.Load(); left != 0 {
				t.Errorf("rank %d keeps %d registrations", i, left)
			}
		}
	}
	trainer.publish(reference{version: 1}) // The group has outlived them all.
}

// awaitRefusal waits until an offer lets no receiver start, and returns why.
func awaitRefusal(t *testing.T, offer weights.Offer) error {
	latecomer := overTCP.server(t, "late", layout{{Name: "unknown", DType: transport.U8}})
	for {
		if _, err := latecomer.receiver.Stage(t.Context(), offer); !errors.Is(err, weights.ErrMismatch) {
			return err
		}
	}
}

func TestAVersionThatLosesARankIsWithdrawn(t *testing.T) {
	for victim, name := range []string{"trainer-0", "trainer-1"} {
		trainer, first := overTCP.trainer(t, 3), reference{version: 1}
		instance := overTCP.instance(t, "rollout", 2)
		instance.load(trainer.publish(first)[0].Offer())

		publications := trainer.publish(reference{version: 2})
		stalled, resume := instance.ranks[1].endpoint.stall(0)
		must(instance.ranks[0].receiver.Stage(t.Context(), publications[0].Offer()))
		staged := later(func() error { return errorOf(instance.ranks[1].receiver.Stage(t.Context(), publications[0].Offer())) })
		stalled()
		trainer.ranks[victim].endpoint.Close()
		resume()
		wantError(t, staged(), transport.ErrPeerLost, name)
		for _, err := range instance.commit() {
			wantError(t, err, weights.ErrNotStaged, "version 2 is not staged on rank 1, which has version 1")
		}
		instance.wantHeld(first)

		wantError(t, awaitRefusal(t, publications[0].Offer()), transport.ErrPeerLost, name)
		check(publications[2].Retire(t.Context()))
	}
}

// The receiver has not even dialled that rank, but will need it.
func TestEveryRanksRetireWaitsForReceiversUnderWay(t *testing.T) {
	model := reference{version: 1}
	publications := overTCP.trainer(t, 3).publish(model)
	offer, ranks := publications[0].Offer(), fleet(t, overTCP, "a", "b")
	results, resume := chain(offer, ranks)
	retired := times(2, func(i int) func() error { return later(func() error { return publications[1+i].Retire(t.Context()) }) })
	wantError(t, awaitRefusal(t, offer), weights.ErrRetired)
	ranks[0].endpoint.Close()
	resume()
	must(results[1]())
	ranks[1].wantHeld(model)
	check(errors.Join(retired[0](), retired[1]()))
	wantError(t, errorOf(results[0]()), transport.ErrClosed)
}

func TestAnotherRanksRetireCutsOffAtItsDeadline(t *testing.T) {
	publications := overTCP.trainer(t, 2).publish(reference{version: 1})
	server := overTCP.server(t, "server", tp(0, 1))
	stalled, resume := server.endpoint.stall(0)
	loaded := later(func() error { return errorOf(server.receiver.Load(t.Context(), publications[0].Offer())) })
	stalled()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, publications[1].Retire(ctx), context.Canceled, "cut off", "trainer-0")
	resume()
	wantError(t, loaded(), nil, "trainer-1")
	server.wantNothingHeld()
}

func TestAReplicaLoadsFromARunningOne(t *testing.T) { scaleOut(t, overTCP) }

func scaleOut(t *testing.T, m medium) {
	model := reference{version: 1, frozen: map[string]bool{"embedding": true}}
	trainer, running := m.trainer(t, 3), m.instance(t, "running", 2)
	wantError(t, errorOf(running.ranks[0].receiver.Publish(t.Context())), weights.ErrNoVersion)
	running.load(trainer.publish(model)[0].Offer())
	next := reference{version: 2, frozen: model.frozen}
	offer := trainer.publish(next)[0].Offer()
	running.each(func(_ int, r *rank, _ weights.Option) error { return errorOf(r.receiver.Stage(t.Context(), offer)) })

	twin, offers := m.instance(t, "twin", 2), make([]weights.Offer, 2)
	check(errors.Join(twin.each(func(i int, r *rank, among weights.Option) error {
		offers[i] = must(running.ranks[i].receiver.Publish(t.Context())).Offer()
		result, err := r.receiver.Load(t.Context(), offers[i], among)
		if senders(result) != running.ranks[i].name {
			t.Errorf("%s got %#v", r.name, result)
		}
		return err
	})...))
	twin.wantHeld(model)
	running.wantHeld(model)

	wider := m.instance(t, "wider", 4) // It needs the offer of a whole instance, and takes that of a copy.
	twin.each(func(i int, r *rank, among weights.Option) error {
		if offer := must(r.receiver.Publish(t.Context(), among)).Offer(); i == 0 {
			wider.load(offer)
		}
		return nil
	})
	wider.wantHeld(model)

	if result := twin.load(offer)[0]; result.Unchanged != 51*hidden*2 {
		t.Errorf("a replica got the frozen embedding again: %v", result)
	}
	check(errors.Join(running.commit()...))
	wantError(t, errorOf(wider.ranks[0].receiver.Stage(t.Context(), offers[0])), weights.ErrRetired, "running-0")
}

func TestAReplicaPassesOnOnlyThePublishedBytes(t *testing.T) {
	ranks := fleet(t, overTCP, "running", "new")
	ranks[0].load(must(overTCP.rank(t, "trainer", fsdp(0, 1)).publish(reference{version: 1})).Offer())
	ranks[0].tensors[0].Host[0]++
	offer := must(ranks[0].receiver.Publish(t.Context())).Offer()
	wantError(t, errorOf(ranks[1].receiver.Load(t.Context(), offer)), weights.ErrChecksum, "running", `"embedding"`)
}

func TestACommitDoesNotWaitForNewReplicas(t *testing.T) {
	trainer, ranks := overTCP.rank(t, "trainer", fsdp(0, 1)), fleet(t, overTCP, "running", "new")
	ranks[0].load(must(trainer.publish(reference{version: 1})).Offer())
	stalled, resume := ranks[1].endpoint.stall(2)
	offer := must(ranks[0].receiver.Publish(t.Context())).Offer()
	loaded := later(func() error { return errorOf(ranks[1].receiver.Load(t.Context(), offer)) })
	stalled()
	ranks[0].load(must(trainer.publish(reference{version: 2})).Offer())
	resume()
	wantError(t, loaded(), transport.ErrPeerLost, "running")
	ranks[1].wantNothingHeld()
}
