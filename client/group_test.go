package client_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/placement"
)

func TestReserveListAndRelease(t *testing.T) {
	s := start(t, nodes(2, 4))
	request := placement.Request{Name: "trainer", Strategy: placement.StrictSpread, Bundles: gpus(2, 2)}
	equal(t, must(s.client.Plan(s.ctx, request))(t).State, "CREATED")
	equal(t, s.freeGPUs(), "8")

	group := must(s.client.Reserve(s.ctx, request))(t)
	equal(t, group.Bundles(), "[bundle 0: node node-0, GPUs 0,1 (simulated) bundle 1: node node-1, GPUs 0,1 (simulated)]")
	equal(t, s.freeGPUs(), "4")
	equal(t, must(s.Client().Group(s.ctx, "trainer"))(t).ID(), group.ID())
	wantError(t, errorOf(s.client.Create(s.ctx, request)), client.ErrExists, `"trainer"`)

	check(t, group.Release(s.ctx))
	check(t, group.Release(s.ctx))
	equal(t, s.freeGPUs(), "8")
	equal(t, len(must(s.client.Groups(s.ctx, client.GroupFilter{}))(t)), "0")
	equal(t, must(s.client.Groups(s.ctx, client.GroupFilter{Removed: true}))(t)[0].State, "REMOVED")
	wantError(t, group.Wait(s.ctx), client.ErrRemoved, "released")
	wantError(t, errorOf(group.Spawn(s.ctx, "probe")), client.ErrRemoved)
	wantError(t, errorOf(s.client.Group(s.ctx, "other")), client.ErrNotFound, `"other"`)
	must(s.client.Reserve(s.ctx, request))(t)
}

func TestWaitingGroupSaysWhyHoldsNothingAndStartsWhenThereIsRoom(t *testing.T) {
	s := start(t, nodes(2, 4))
	holder := must(s.client.Reserve(s.ctx, placement.Request{Name: "eval", Bundles: gpus(1, 1)}))(t)
	waiting := must(s.client.Create(s.ctx, placement.Request{Bundles: gpus(2, 4)}))(t)
	info := must(waiting.Info(s.ctx))(t)
	if info.State != client.GroupPending || info.Infeasible || !strings.Contains(info.Reason, `group "eval" holds 1`) {
		t.Errorf("got %+v", info)
	}
	equal(t, s.freeGPUs(), "7")
	check(t, holder.Release(s.ctx))
	check(t, waiting.Wait(s.ctx))

	large := must(s.client.Create(s.ctx, placement.Request{Bundles: gpus(1, 8)}))(t)
	equal(t, must(large.Info(s.ctx))(t).Infeasible, "true")
	s.AddNodes(clustertest.Node{Name: "large", Resources: placement.Resources{"GPU": 8}})
	check(t, large.Wait(s.ctx))
}

func TestReserveSaysWhyItWaitsAndWithdrawsWhenGivenUp(t *testing.T) {
	s := start(t, nodes(1, 2))
	ctx, giveUp := context.WithCancel(s.ctx)
	var notice string
	c := s.Client(client.WithNotices(func(text string) {
		notice = text
		giveUp()
	}))
	_, err := c.Reserve(ctx, placement.Request{Bundles: gpus(1, 4)})
	wantError(t, err, client.ErrNotPlaced, "bundle 0 needs 4 GPUs")
	wantError(t, errors.New(notice), nil, "bundle 0 needs 4 GPUs")
	wantError(t, err, context.Canceled)
	equal(t, len(must(c.Groups(s.ctx, client.GroupFilter{}))(t)), "0")
}

func TestReserveThatIsGivenUpBeforeItsNodeConfirmsIsNotPlaced(t *testing.T) {
	s := start(t, nodes(1, 1))
	c := s.Client()
	s.Pause("node-0")
	ctx, giveUp := context.WithCancel(s.ctx)
	failure := make(chan error)
	go func() { failure <- errorOf(c.Reserve(ctx, placement.Request{Bundles: gpus(1, 1)})) }()
	for len(must(c.Groups(s.ctx, client.GroupFilter{Removed: true}))(t)) == 0 {
		continue
	}
	giveUp()
	err := <-failure
	wantError(t, err, client.ErrNotPlaced)
	wantError(t, err, context.Canceled)
	equal(t, len(must(c.Groups(s.ctx, client.GroupFilter{}))(t)), "0")
	s.Unpause("node-0")
}

func TestBadRequestReservesNothing(t *testing.T) {
	s := start(t, nodes(1, 2))
	for _, bundle := range []placement.Resources{{"CPU": -1}, {"GPU": 0}, {"CPU": math.NaN()}, {"GPU": 1.5}} {
		_, err := s.client.Reserve(s.ctx, placement.Request{Bundles: []placement.Resources{{"GPU": 1}, bundle}})
		wantError(t, err, placement.ErrInvalid, "bundle 1")
	}
	equal(t, len(must(s.client.Groups(s.ctx, client.GroupFilter{Removed: true}))(t)), "0")
}

func TestConcurrentReservationsNeverShareADevice(t *testing.T) {
	s := start(t, nodes(2, 4))
	var inUse sync.Map
	var all sync.WaitGroup
	for range 24 {
		all.Go(func() {
			group, err := s.client.Reserve(s.ctx, placement.Request{Bundles: gpus(3, 1)})
			if err != nil {
				t.Error(err)
				return
			}
			type device struct {
				node  string
				index int
			}
			for _, b := range group.Bundles() {
				if _, taken := inUse.LoadOrStore(device{b.Node, b.GPUs[0]}, true); taken {
					t.Errorf("%v is booked twice", b)
				}
			}
			_, err = group.Info(s.ctx)
			for _, b := range group.Bundles() {
				inUse.Delete(device{b.Node, b.GPUs[0]})
			}
			if err := errors.Join(err, group.Release(s.ctx)); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	equal(t, s.freeGPUs(), "8")
}

func TestGroupEndsWithItsClientUnlessDetached(t *testing.T) {
	s := start(t, nodes(1, 2))
	creator := s.Client()
	must(creator.Reserve(s.ctx, placement.Request{Name: "owned", Bundles: gpus(1, 1)}))(t)
	must(creator.Reserve(s.ctx, placement.Request{Name: "kept", Bundles: gpus(1, 1)}, client.Detached()))(t)
	check(t, creator.Close())
	groups := must(s.client.Groups(s.ctx, client.GroupFilter{}))(t)
	if len(groups) != 1 || groups[0].Name != "kept" {
		t.Errorf("got %+v", groups)
	}
	wantError(t, errorOf(creator.Nodes(s.ctx)), client.ErrClosed)
}

func TestLeaseKeepsAGroupOnlyWhileItsClientIsHeard(t *testing.T) {
	config := nodes(1, 2)
	config.Lease = 2 * time.Second
	s := start(t, config)
	group := must(s.client.Reserve(s.ctx, placement.Request{Bundles: gpus(2, 1)}))(t)
	detached := must(s.client.Reserve(s.ctx, placement.Request{Bundles: cpus(1)}, client.Detached()))(t)
	ctx, cancel := context.WithTimeout(s.ctx, 3*time.Second)
	defer cancel()
	for info, err := range group.Watch(ctx) {
		if err == nil && info.State != client.GroupCreated {
			t.Fatalf("a live client lost its group: %+v", info)
		}
	}

	s.Partition(clustertest.Clients)
	observer := s.Observer()
	info := s.groupWhen(must(observer.Group(s.ctx, group.ID()))(t), inState(client.GroupRemoved))
	equal(t, info.Reason, "the client that created it is gone")
	s.Heal()
	equal(t, must(detached.Info(s.ctx))(t).State, "CREATED")
}

func TestDialExplainsItsFailures(t *testing.T) {
	s := start(t, nodes(1, 0))
	node := must(s.client.Nodes(s.ctx))(t)[0]
	wantError(t, errorOf(client.Dial(s.ctx, client.WithToken(strings.Repeat("0", 64)))), client.ErrWrongToken, "MUSTER_TOKEN")
	wantError(t, errorOf(client.Dial(s.ctx, client.WithToken("short"))), client.ErrWrongToken, "at least 32")
	wantError(t, errorOf(client.Dial(s.ctx, client.WithAddress("head 1"))), placement.ErrInvalid, "HOST:PORT")
	wantError(t, errorOf(client.Dial(s.ctx, client.WithAddress(node.Address))), client.ErrUnreachable, "it is a node")
	s.Kill("head-0")
	wantError(t, errorOf(client.Dial(s.ctx)), client.ErrUnreachable, "refused", "start a head")
}
