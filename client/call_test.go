package client_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
)

func TestSpawnIntoAllBundlesOrGivenOnes(t *testing.T) {
	s := start(t, nodes(2, 2))
	group, all := s.spawn(3)
	some := must(group.Spawn(s.ctx, "probe", client.InBundles(2, 2, 0)))(t)
	for _, c := range []struct {
		actors  client.Actors
		bundles []int
	}{{all, []int{0, 1, 2}}, {some, []int{2, 2, 0}}} {
		for rank, who := range must(client.CallAll[Identity](s.ctx, c.actors, Who{}))(t) {
			bundle := group.Bundles()[c.bundles[rank]]
			if who.Rank != rank || who.WorldSize != 3 || who.Bundle != bundle.Index || who.Node != bundle.Node ||
				who.GPUs[0].Index != bundle.GPUs[0] || !who.GPUs[0].Simulated || c.actors[rank].Node() != bundle.Node {
				t.Errorf("rank %d in %v is %+v", rank, bundle, who)
			}
		}
	}
}

func TestSpawnRefusesBadOptions(t *testing.T) {
	s := start(t, nodes(1, 1))
	group, _ := s.spawn(1)
	for says, option := range map[string]client.SpawnOption{
		"no bundle 1":      client.InBundles(1),
		"no bundle -1":     client.InBundles(-1),
		"given no bundle":  client.InBundles(),
		"negative":         client.WithMaxRestarts(-1),
		"mailbox":          client.WithMailbox(-1),
		"set by Muster":    client.WithEnv("RANK", "3"),
		"of an instance":   client.WithVisibleDevices(job.InstanceDevices),
		"visible_devices":  client.WithVisibleDevices("all"),
		"white space":      client.WithName("two words"),
		"cannot ship a bi": client.WithBinary("missing"),
	} {
		wantError(t, errorOf(group.Spawn(s.ctx, "probe", option)), placement.ErrInvalid, says)
	}
}

func TestSpawnThatCannotStartFailsWithTheReasonAndStopsTheRest(t *testing.T) {
	s := start(t, nodes(2, 1))
	group, _ := s.spawn(2)
	_, err := group.Spawn(s.ctx, "unbuildable", client.WithName("pool"))
	wantError(t, err, client.ErrActorLost, "unbuildable rank 1 on node node-1", "no room for the model")
	for s.ctx.Err() == nil && errorOf(s.client.Actors(s.ctx, "pool")) == nil {
		time.Sleep(10 * time.Millisecond)
	}
	wantError(t, errorOf(s.client.Actors(s.ctx, "pool")), client.ErrNotFound)
	wantError(t, errorOf(group.Spawn(s.ctx, "porbe", client.WithMaxRestarts(1000))), client.ErrActorLost, `no actor kind "porbe"`, `"probe"`)
}

func TestPipelinedCallsArriveInOrderThroughASmallMailbox(t *testing.T) {
	s := start(t, nodes(1, 1))
	_, probes := s.spawn(1, client.WithMailbox(7), client.WithName("counter"))
	again := must(s.client.Actors(s.ctx, "counter"))(t)
	var calls []*client.Pending[int]
	for i := range 1000 {
		calls = append(calls, client.Start[int](s.ctx, []*client.Actor{probes[0], again[0]}[i%2], Append(i)))
	}
	for i, call := range calls {
		if got := must(call.Wait(s.ctx))(t); got != i+1 {
			t.Fatalf("call %d got the result of call %d", i, got-1)
		}
	}
}

func TestFullMailboxHoldsBackOneCallerAndRefusesAnother(t *testing.T) {
	s, gate := start(t, nodes(1, 1)), newGate(t)
	_, probes := s.spawn(1, client.WithMailbox(1), client.WithName("busy"))
	first := client.Start[struct{}](s.ctx, probes[0], Block{gate.name})
	s.receive(gate.entered)

	other := must(s.Client().Actors(s.ctx, "busy"))(t)[0]
	wantError(t, errorOf(client.Call[Identity](s.ctx, other, Who{})), client.ErrMailboxFull, "probe rank 0")
	brief, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(client.Call[Identity](brief, probes[0], Who{})), context.DeadlineExceeded, "mailbox is full")

	close(gate.open)
	must(first.Wait(s.ctx))(t)
	must(client.Call[Identity](s.ctx, other, Who{}))(t)
}

func TestCancellingACallCancelsItsHandler(t *testing.T) {
	s, gate := start(t, nodes(1, 1)), newGate(t)
	_, probes := s.spawn(1)
	ctx, cancel := context.WithCancel(s.ctx)
	running, queued := client.Start[struct{}](ctx, probes[0], Block{gate.name}), client.Start[int](ctx, probes[0], Append(0))
	s.receive(gate.entered)
	cancel()
	s.receive(gate.cancelled)
	wantError(t, errorOf(running.Wait(s.ctx)), context.Canceled, "probe rank 0 on node node-0")
	s.receive(queued.Done())
	must(client.Call[Identity](s.ctx, probes[0], Who{}))(t)
}

func TestHandlersErrorNamesItsRankAndEndsTheOtherCalls(t *testing.T) {
	s := start(t, nodes(3, 1))
	_, probes := s.spawn(3)
	_, err := client.CallAll[struct{}](s.ctx, probes, Fail{OnlyRank: 2})
	equal(t, err, "probe rank 2 on node node-2: out of memory")
	if failure, _ := errors.AsType[*client.ActorError](err); failure == nil || failure.Rank != 2 || failure.Node != "node-2" {
		t.Errorf("got %#v", err)
	}
	must(client.CallAll[Identity](s.ctx, probes, Who{}))(t)
}

func TestMistypedAndLargeCallsLeaveTheActorUsable(t *testing.T) {
	s := start(t, nodes(1, 1))
	_, probes := s.spawn(1)
	type Unknown struct{}
	wantError(t, errorOf(client.Call[int](s.ctx, probes[0], Unknown{})), nil, "no handler for a Unknown", "Who")
	wantError(t, errorOf(client.Call[string](s.ctx, probes[0], Who{})), nil, "got a Identity where a string was expected")
	wantError(t, errorOf(client.Call[int](s.ctx, probes[0], func() {})), nil, "cannot encode")
	wantError(t, errorOf(client.Call[int](s.ctx, probes[0], struct{ hidden int }{1})), nil, "only exported fields")
	large := Echo(bytes.Repeat([]byte("0123456789"), 1<<19))
	if !bytes.Equal(must(client.Call[Echo](s.ctx, probes[0], large))(t), large) {
		t.Error("a large message came back changed")
	}
}

func TestPanicReachesTheCallerAndSpendsTheBudget(t *testing.T) {
	s := start(t, nodes(1, 1))
	_, probes := s.spawn(1, client.WithMaxRestarts(1))
	endpoint := must(client.Call[transport.Address](s.ctx, probes[0], Endpoint{}))(t)
	must(net.Dial("tcp", endpoint.HostPort))(t).Close()

	_, err := client.Call[struct{}](s.ctx, probes[0], Panic{})
	wantError(t, err, client.ErrPanic, "probe rank 0 on node node-0: panic: index out of range")
	if failure, _ := errors.AsType[*client.ActorError](err); !strings.Contains(failure.Stack, "newProbe") {
		t.Errorf("the stack is %q", failure.Stack)
	}
	equal(t, must(client.Call[Identity](s.ctx, probes[0], Who{}))(t).Generation, "2")
	if conn, err := net.Dial("tcp", endpoint.HostPort); err == nil {
		conn.Close()
		t.Error("an endpoint has outlived its actor")
	}

	wantError(t, errorOf(client.Call[struct{}](s.ctx, probes[0], Panic{})), client.ErrPanic)
	wantError(t, errorOf(client.Call[Identity](s.ctx, probes[0], Who{})), client.ErrActorLost, "index out of range")
}

func TestNamedActorsOutliveTheirCreatorUntilStopped(t *testing.T) {
	s := start(t, nodes(1, 2))
	creator := s.Client()
	group := must(creator.Reserve(s.ctx, placement.Request{Bundles: gpus(2, 1)}, client.Detached()))(t)
	probes := must(group.Spawn(s.ctx, "probe", client.WithName("pool")))(t)
	must(client.Call[int](s.ctx, probes[1], Append(0)))(t)
	wantError(t, errorOf(group.Spawn(s.ctx, "probe", client.WithName("pool"))), client.ErrExists, `"pool"`)
	check(t, creator.Close())
	wantError(t, errorOf(client.Call[int](s.ctx, probes[1], Append(1))), client.ErrClosed)

	found := must(s.client.Actors(s.ctx, "pool"))(t)
	equal(t, must(client.Call[int](s.ctx, found[1], Append(1)))(t), "2")
	wantError(t, found[:1].Stop(s.ctx), placement.ErrInvalid, "stop together")
	check(t, found.Stop(s.ctx))
	wantError(t, errorOf(client.Call[int](s.ctx, found[1], Append(2))), client.ErrActorLost, "stopped")
	wantError(t, errorOf(s.client.Actors(s.ctx, "pool")), client.ErrNotFound)
}

func TestReleaseEndsCallsUnderWay(t *testing.T) {
	s, gate := start(t, nodes(1, 1)), newGate(t)
	group, probes := s.spawn(1)
	running, queued := client.Start[struct{}](s.ctx, probes[0], Block{gate.name}), client.Start[Identity](s.ctx, probes[0], Who{})
	s.receive(gate.entered)
	check(t, group.Release(s.ctx))
	wantError(t, errorOf(running.Wait(s.ctx)), client.ErrRemoved, "probe rank 0")
	wantError(t, errorOf(queued.Wait(s.ctx)), client.ErrActorLost)
}

func TestHandlerThatEndsItsGoroutineCountsAsAPanic(t *testing.T) {
	s := start(t, nodes(1, 1))
	_, probes := s.spawn(1, client.WithMaxRestarts(1))
	wantError(t, errorOf(client.Call[struct{}](s.ctx, probes[0], Goexit{})), client.ErrPanic, "Goexit")
	equal(t, must(client.Call[Identity](s.ctx, probes[0], Who{}))(t).Generation, "2")
}

func TestHandlerHasItsCallersDeadline(t *testing.T) {
	s := start(t, nodes(1, 1))
	_, probes := s.spawn(1)
	ours, _ := s.ctx.Deadline()
	if theirs := must(client.Call[time.Time](s.ctx, probes[0], Deadline{}))(t); theirs.Sub(ours).Abs() > 30*time.Second {
		t.Errorf("the handler's deadline is %v, and the caller's %v", theirs, ours)
	}
	brief, cancel := context.WithTimeout(s.ctx, 20*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(client.Start[struct{}](brief, probes[0], Fail{OnlyRank: -1}).Wait(s.ctx)), context.DeadlineExceeded)
}
