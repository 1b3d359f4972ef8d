package weights_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

// tapped is a group that calls before ahead of each step of a receiver.
type tapped struct {
	transport.Group
	before func(step int64)
	steps  atomic.Int64
}

func (g *tapped) Exchange(ctx context.Context, sends, receives []transport.Message) error {
	g.before(g.steps.Add(1))
	return g.Group.Exchange(ctx, sends, receives)
}

// convey has a trainer send a version through groups to ranks, which come first in them.
func convey(publications []*weights.Publication, ranks []*rank, groups []transport.Group) ([]weights.Result, []error) {
	results := make([]weights.Result, len(ranks))
	return results, atOnce(len(groups), func(i int) (err error) {
		if i >= len(ranks) {
			return publications[i-len(ranks)].Send(ranks[0].Context(), groups[i])
		}
		results[i], err = ranks[i].receiver.Load(ranks[i].Context(), publications[0].Offer(), weights.Over(groups[i]))
		return err
	})
}

func TestAGroupCarriesAllInAChainOfBuckets(t *testing.T) {
	ranks, groups := fleet(t, overTCP, "a0", "b0", "a1"), join(t, 5)
	last := &tapped{Group: groups[1], before: func(int64) {}}
	groups[1] = last
	results, errs := convey(overTCP.trainer(t, 2).publish(one), ranks, groups)
	check(errors.Join(errs...))
	for i, from := range []string{"rank 3 of the group rank 4 of the group", "rank 2 of the group", "rank 0 of the group"} {
		ranks[i].wantHeld(one)
		if senders(results[i]) != from || results[i].Notes != nil || ranks[i].endpoint.reads.Load() != 0 {
			t.Errorf("%s got %#v; want all from %s", ranks[i].name, results[i], from)
		}
	}
	if buckets, full := last.steps.Load()-1, tp(0, 1).shardBytes()/1024; buckets < full || buckets > full*5/4+2 {
		t.Errorf("it took %d buckets for what fills %d", buckets, full)
	}
}

func TestABucketIsNotReusedBeforeItIsPassedOn(t *testing.T) {
	for _, size := range []int64{1, 300, 1000, 5000, 1 << 20} {
		ranks := times(3, func(i int) *rank {
			return overTCP.server(t, fmt.Sprint("server-", i), tp(0, 1), weights.WithBucketSize(size))
		})
		groups := join(t, 4)
		for i, group := range groups {
			groups[i] = &guarded{Group: group, T: t}
		}
		results, errs := convey(overTCP.trainer(t, 1).publish(one), ranks, groups)
		check(errors.Join(errs...))
		for i, r := range ranks {
			r.wantHeld(one)
			if results[i].Notes != nil { // Links would have repaired the damage.
				t.Errorf("with buckets of %d, %s got %#v", size, r.name, results[i])
			}
		}
	}
}

// guarded is a group that fails the test if what it sends changes before the call has returned.
type guarded struct {
	transport.Group
	*testing.T
}

func (g *guarded) Send(ctx context.Context, to int, tensors ...transport.Tensor) error {
	return g.Exchange(ctx, []transport.Message{{Rank: to, Tensors: tensors}}, nil)
}

func (g *guarded) Exchange(ctx context.Context, sends, receives []transport.Message) error {
	if len(sends) > 0 {
		bucket := sends[0].Tensors[0].Host
		before := string(bucket)
		defer func() {
			if string(bucket) != before {
				g.Errorf("rank %d changed a bucket while it was sent", g.Rank())
			}
		}()
	}
	return g.Group.Exchange(ctx, sends, receives)
}

func TestLinksFinishWhatAFailedGroupBegan(t *testing.T) {
	ranks, groups := fleet(t, overTCP, "a", "b", "c"), join(t, 4)
	victim := groups[1]
	groups[1] = &tapped{Group: victim, before: func(step int64) {
		if step == 6 {
			victim.Abort(errors.New("its GPU is lost"))
		}
	}}
	results, errs := convey(overTCP.trainer(t, 1).publish(one), ranks, groups)
	wantError(t, errs[3], transport.ErrAborted, "rank 1", "its GPU is lost")
	for i, r := range ranks {
		check(errs[i])
		r.wantHeld(one)
		read := r.endpoint.bytes.Load()
		if !strings.Contains(fmt.Sprint(results[i].Notes), "the group failed: rank 1") || read == 0 || i < 2 && read == results[i].Bytes {
			t.Errorf("%s read %d bytes over links, and got %#v", r.name, read, results[i])
		}
	}
}

func TestARankOutsideTheGroupIsReadOverLinks(t *testing.T) {
	ranks := fleet(t, overTCP, "a")
	results, errs := convey(overTCP.trainer(t, 2).publish(one), ranks, join(t, 2))
	check(errors.Join(errs...))
	ranks[0].wantHeld(one)
	if senders(results[0]) != "rank 1 of the group trainer-1" || !strings.Contains(fmt.Sprint(results[0].Notes), "did not bring") {
		t.Errorf("got %#v", results[0])
	}
}

func TestAReceiverThatRefusesAVersionHoldsUpNoOther(t *testing.T) {
	ranks, groups, trainer := fleet(t, overTCP, "a", "b"), join(t, 3), overTCP.trainer(t, 1)
	ranks[0].load(offerOf(t, two))
	for _, model := range []reference{one, three} {
		results, errs := convey(trainer.publish(model), ranks, groups)
		if model.version == 1 {
			wantError(t, errs[0], weights.ErrSuperseded)
			errs = errs[1:]
		}
		check(errors.Join(errs...))
		ranks[1].wantHeld(model)
		if ranks[1].endpoint.reads.Load() != 0 {
			t.Errorf("b got %#v", results[1])
		}
	}
}
