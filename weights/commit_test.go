package weights_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

// offerOf publishes a version from a trainer of its own, so that several can stand at once.
func offerOf(t *testing.T, model reference) weights.Offer {
	return must(overTCP.rank(t, "trainer", fsdp(0, 1)).publish(model)).Offer()
}

var one, two, three = reference{version: 1}, reference{version: 2}, reference{version: 3}

func TestTheRanksOfAnInstanceCommitTogetherOrNotAtAll(t *testing.T) {
	instance := overTCP.instance(t, "rollout", 2)
	instance.load(offerOf(t, one))
	wantRefusal := func(words string) {
		t.Helper()
		for _, err := range instance.commit() {
			wantError(t, err, weights.ErrNotStaged, words)
		}
		instance.wantHeld(one)
	}
	stage := func(rank int, offer weights.Offer) error {
		return errorOf(instance.ranks[rank].receiver.Stage(t.Context(), offer))
	}
	wantRefusal("on any rank")
	check(errors.Join(stage(0, offerOf(t, three)), stage(1, offerOf(t, two))))
	wantRefusal("version 3 is not staged on rank 1, which has version 2")
	check(stage(1, offerOf(t, reference{version: 3, frozen: map[string]bool{"0.q": true}})))
	wantRefusal("other weights by that number")

	stalled, resume := instance.ranks[1].endpoint.stall(1)
	offer := offerOf(t, three)
	staged := later(func() error { return stage(1, offer) })
	stalled()
	wantRefusal("on rank 1, which has version 1") // Nobody waits for the Stage.
	resume()
	check(staged())
	check(errors.Join(instance.commit()...))
	instance.wantHeld(three)
}

func TestARestartedRankCatchesUpWithItsInstance(t *testing.T) {
	instance, offer := overTCP.instance(t, "rollout", 2), offerOf(t, one)
	instance.load(offer)
	instance.ranks[1] = overTCP.server(t, "restarted", tp(1, 2))
	must(instance.ranks[1].receiver.Stage(t.Context(), offer))
	check(errors.Join(instance.commit()...))
	instance.wantHeld(one)
}

func TestALoadThatFailsOnOneRankFailsOnAll(t *testing.T) {
	instance := overTCP.instance(t, "rollout", 2)
	instance.load(offerOf(t, one))
	offer := offerOf(t, two)
	errs := instance.each(func(i int, r *rank, among weights.Option) error {
		offer := offer
		offer.ID = offer.ID[:len(offer.ID)-i]
		return errorOf(r.receiver.Load(t.Context(), offer, among))
	})
	wantError(t, errs[0], weights.ErrNotStaged, "rank 1")
	wantError(t, errs[1], weights.ErrRetired)
	instance.wantHeld(one)
}

// lostVerdict is a group whose barrier fails on this rank alone, as when a third dies at the worst moment.
type lostVerdict struct{ transport.Group }

func (g lostVerdict) Barrier(ctx context.Context) error {
	return errors.Join(g.Group.Barrier(ctx), transport.ErrPeerLost)
}

func TestARankThatMissesTheVerdictServesNothing(t *testing.T) {
	instance := overTCP.instance(t, "rollout", 2)
	instance.load(offerOf(t, one))
	offer, sound := offerOf(t, two), instance.groups[1]
	instance.each(func(_ int, r *rank, _ weights.Option) error { return errorOf(r.receiver.Stage(t.Context(), offer)) })
	instance.groups[1] = lostVerdict{sound}
	wantError(t, instance.commit()[1], weights.ErrNoVersion, "other ranks may have version 2")
	instance.ranks[0].wantHeld(two)
	instance.ranks[1].wantNothingHeld()

	instance.groups[1] = sound
	check(errors.Join(instance.commit()...))
	instance.wantHeld(two)
}

func TestARankThatIsGoneBeforeTheVoteLeavesTheOldVersion(t *testing.T) {
	instance := overTCP.instance(t, "rollout", 2)
	instance.load(offerOf(t, one))
	must(instance.ranks[0].receiver.Stage(t.Context(), offerOf(t, two)))
	instance.ranks[1].receiver.Close()
	errs := instance.commit()
	wantError(t, errs[0], transport.ErrAborted, "rank 1")
	wantError(t, errs[1], transport.ErrClosed)
	instance.ranks[0].wantHeld(one)
}

func TestANewerVersionEndsTheStageOfAnOlder(t *testing.T) {
	server, older := overTCP.server(t, "server", tp(0, 1)), offerOf(t, two)
	stalled, resume := server.endpoint.stall(3)
	loaded := later(func() error { return errorOf(server.receiver.Load(t.Context(), older)) })
	stalled()
	wantError(t, errorOf(server.receiver.Stage(t.Context(), offerOf(t, one))), weights.ErrSuperseded, "by version 2")
	newer := offerOf(t, three)
	staged := later(func() error { return errorOf(server.receiver.Stage(t.Context(), newer)) })
	wantError(t, loaded(), weights.ErrSuperseded, "by version 3")
	resume()
	check(staged())
	wantError(t, errorOf(server.receiver.Stage(t.Context(), older)), weights.ErrSuperseded, "by version 3")
	must(server.receiver.Commit(t.Context()))
	wantError(t, errorOf(server.receiver.Stage(t.Context(), older)), weights.ErrSuperseded, "Rewind")
	server.wantHeld(three)

	server.load(older, weights.Rewind())
	server.wantHeld(two)
}

func TestOverlappingLoadsOfAnInstanceEndOnTheNewest(t *testing.T) {
	offers := []weights.Offer{offerOf(t, one), offerOf(t, two), offerOf(t, three)}
	instance := overTCP.instance(t, "rollout", 2)
	for round := range 12 {
		instance.each(func(_ int, r *rank, among weights.Option) error {
			check(r.receiver.Attach(r.tensors))
			order := rand.Perm(len(offers))
			load := func(i int) error { return errorOf(r.receiver.Load(t.Context(), offers[order[i]], among)) }
			run := atOnce[error]
			if round%2 == 0 {
				run = times[error]
			}
			for _, err := range run(len(offers), load) {
				if err != nil && !errors.Is(err, weights.ErrSuperseded) && !errors.Is(err, weights.ErrNotStaged) {
					t.Error(err)
				}
			}
			return nil
		})
		instance.wantHeld(three)
	}
}

func TestInPlaceHoldsNothingUntilItIsWhole(t *testing.T) {
	server := overTCP.server(t, "server", tp(0, 1), weights.InPlace())
	server.load(offerOf(t, one))
	registered, offer := server.endpoint.registered.Load(), offerOf(t, two)
	stalled, resume := server.endpoint.stall(3)
	ctx, cancel := context.WithCancel(t.Context())
	staged := later(func() error { return errorOf(server.receiver.Stage(ctx, offer)) })
	stalled()
	server.wantNothingHeld()
	cancel()
	wantError(t, staged(), context.Canceled)
	wantError(t, errorOf(server.receiver.Commit(t.Context())), weights.ErrNotStaged)
	server.wantNothingHeld()

	resume()
	must(server.receiver.Stage(t.Context(), offer))
	server.wantBytes(two)
	server.wantNothingHeld()
	must(server.receiver.Commit(t.Context()))
	server.wantHeld(two)
	if want := int64(len(server.tensors)) + 1; registered != want { // The last is the relay's table.
		t.Errorf("%d ranges are registered; want %d, with no second copy", registered, want)
	}
}

func TestAttachedTensorsAreLeftAloneUntilTheFirstCommit(t *testing.T) {
	server := overTCP.server(t, "server", tp(0, 1))
	server.train(three) // As from a checkpoint.
	must(server.receiver.Stage(t.Context(), offerOf(t, one)))
	server.wantBytes(three)
}

func TestAnUnchangedTensorIsSentIfItWasOverwritten(t *testing.T) {
	for _, opts := range [][]weights.Option{nil, {weights.InPlace()}} {
		server := overTCP.server(t, "server", tp(0, 1), opts...)
		frozen := map[string]bool{"embedding": true}
		server.load(offerOf(t, reference{1, frozen}))
		server.tensors[0].Host[0]++
		before := server.endpoint.bytes.Load()
		result := server.load(offerOf(t, reference{2, frozen}))
		server.wantHeld(reference{2, frozen})
		if read := server.endpoint.bytes.Load() - before; result.Unchanged != vocabulary*hidden*2-256 || read != result.Bytes {
			t.Errorf("read %d bytes for %#v; want all of the embedding unchanged but for a chunk", read, result)
		}
	}
}

func TestAReceiverGivesUpItsTensorsAndTakesOthers(t *testing.T) {
	sleepAndWake(t, overTCP.server(t, "server", tp(0, 1)), offerOf(t, one), offerOf(t, two))
}

func sleepAndWake(t *testing.T, server *rank, first, second weights.Offer) {
	server.load(first)
	must(server.receiver.Publish(t.Context()))
	stalled, resume := server.endpoint.stall(1)
	staged := later(func() error { return errorOf(server.receiver.Stage(t.Context(), second)) })
	stalled()
	server.receiver.Detach()
	wantError(t, staged(), nil, "given up its tensors")
	resume()
	server.wantNothingHeld()
	if left := server.endpoint.registered.Load(); left != 0 {
		t.Errorf("%d ranges are still registered", left)
	}
	wantError(t, errorOf(server.receiver.Load(t.Context(), second)), nil, "call Attach")

	old := *server
	server.furnish(tp(1, 2))
	check(server.receiver.Attach(server.tensors))
	server.load(second)
	server.wantHeld(two)
	old.wantBytes(one)

	check(server.receiver.Close())
	wantError(t, server.receiver.Attach(server.tensors), transport.ErrClosed)
	if left := server.endpoint.registered.Load(); left != 0 {
		t.Errorf("%d ranges are still registered", left)
	}
}

// Only the first version after the checkpoint is known to go back, and it may never be committed.
func TestTheVersionsAfterARewindNeedNoRewind(t *testing.T) {
	abandoned, first, second := offerOf(t, three), offerOf(t, one), offerOf(t, two)
	for _, overtaken := range []bool{false, true} {
		server := overTCP.server(t, "server", tp(0, 1))
		server.load(abandoned)
		stalled, resume := server.endpoint.stall(1)
		rewound := later(func() error { return errorOf(server.receiver.Stage(t.Context(), first, weights.Rewind())) })
		if stalled(); !overtaken {
			resume()
			check(rewound())
		}
		loaded := later(func() error { return errorOf(server.receiver.Load(t.Context(), second)) })
		if overtaken {
			wantError(t, rewound(), weights.ErrSuperseded, "by version 2")
			resume()
		}
		if err := loaded(); err != nil {
			t.Fatal(err)
		}
		server.wantHeld(two)
		wantError(t, errorOf(server.receiver.Stage(t.Context(), first)), weights.ErrSuperseded)
	}
}

func TestARankWithoutTensorsEndsNoGroup(t *testing.T) {
	instance, trainer := overTCP.instance(t, "rollout", 2), overTCP.trainer(t, 1)
	instance.load(offerOf(t, one))
	sleeper := instance.ranks[1]
	sleeper.receiver.Detach()
	publications := trainer.publish(two)
	_, errs := convey(publications, instance.ranks[1:], join(t, 2))
	wantError(t, errs[0], nil, "call Attach")
	if errs[1] != nil {
		t.Fatal(errs[1])
	}
	must(instance.ranks[0].receiver.Stage(t.Context(), publications[0].Offer()))
	for _, err := range instance.commit() {
		wantError(t, err, weights.ErrNotStaged, "rank 1, which has none")
	}
	check(sleeper.receiver.Attach(sleeper.tensors))
	instance.load(publications[0].Offer())
	instance.wantHeld(two)
}
