package kvcache_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

func TestScatteredBlocksArriveAndOthersAreUntouched(t *testing.T) {
	prefill, decode := newPair(t)
	from, to := rand.Perm(blocks), rand.Perm(blocks)
	others := decode.contents(to[40:]...)
	prefill.send(decode, "r", from[:40], to[:40])
	prefill.send(decode, "r", nil, nil) // An ID may be used again, and a prefix cache may leave nothing to move.
	decode.wantContents(others, to[40:]...)
	prefill.wantHeld(0)
	decode.wantHeld(0)
}

func TestConcurrentRequestsBetweenMixedEngines(t *testing.T) {
	ranks := []*rank{newRank(t, "a", kvcache.Mixed), newRank(t, "b", kvcache.Mixed)}
	var requests sync.WaitGroup
	for i := range 24 {
		requests.Go(func() {
			for range 5 { // In every direction, to itself too, and all from a shared prefix.
				ranks[i%2].send(ranks[i/2%2], fmt.Sprint(i), []int{0, 1 + i%8}, []int{16 + 2*i, 17 + 2*i})
			}
		})
	}
	requests.Wait()
	ranks[0].wantHeld(0)
	ranks[1].wantHeld(0)
}

func TestLayersStreamButOnlyAllMakeARequest(t *testing.T) {
	prefill, decode := newPair(t)
	landed := make(chan error, geometry.Layers)
	decode.aroundRead = func(ctx context.Context, read func(context.Context) error) error {
		err := read(ctx)
		landed <- err
		return err
	}
	arrival := must(decode.tryExpect("r", prefill, 5))
	push := must(prefill.tryPush("r", decode, 3))
	for _, layer := range []int{2, 0} {
		check(push.Write(layer))
		check(<-landed)
		_, got := decode.cache.Block(layer, 5)
		if _, want := prefill.cache.Block(layer, 3); string(got) != string(want) {
			t.Fatalf("layer %d did not move by itself", layer)
		}
	}
	wantError(t, push.Write(2), nil, "written twice")
	wantError(t, push.Write(3), transport.ErrOutOfRange)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, errorOf(arrival.Wait(ctx)), context.Canceled, "prefill-0", "2 of 3 layers")
	wantError(t, errorOf(push.Wait(t.Context())), kvcache.ErrCanceled, "decode-0")
	wantError(t, push.Write(1), kvcache.ErrCanceled)
}

func TestBlocksThatTheSourceTookBackAreNotAccepted(t *testing.T) {
	prefill, decode := newPair(t)
	canceled := make(chan struct{})
	decode.aroundRead = func(_ context.Context, read func(context.Context) error) error {
		<-canceled
		return read(t.Context()) // It succeeds, but too late.
	}
	arrival := must(decode.tryExpect("r", prefill, 5))
	writeAll(must(prefill.tryPush("r", decode, 3))).Cancel()
	prefill.wantHeld(0)
	close(canceled)
	wantError(t, errorOf(arrival.Wait(t.Context())), kvcache.ErrCanceled, "prefill-0")
}

func TestDeadSourceFreesTheBlocks(t *testing.T) {
	prefill, decode := newPair(t)
	healthy := newRank(t, "prefill-1", kvcache.Prefill)
	begun, notBegun := must(decode.tryExpect("begun", prefill, 1, 2)), must(decode.tryExpect("not begun", prefill, 3))
	check(must(prefill.tryPush("begun", decode, 1, 2)).Write(0))
	decode.wantHeld(3)
	prefill.Close()
	for _, arrival := range []*kvcache.Arrival{begun, notBegun} {
		<-arrival.Done()
		wantError(t, errorOf(arrival.Wait(t.Context())), transport.ErrPeerLost, "prefill-0")
	}
	decode.wantHeld(0)
	healthy.send(decode, "begun", []int{1, 2, 3}, []int{1, 2, 3})
}

func TestDeadDestinationFreesTheBlocks(t *testing.T) {
	prefill, decode := newPair(t)
	arrival := must(decode.tryExpect("r", prefill, 1))
	push := must(prefill.tryPush("r", decode, 1))
	prefill.wantHeld(1)
	k, _ := decode.cache.Block(0, 1)
	decode.Close()
	k[0] = 1 // A slice that the application still holds does not crash it.
	wantError(t, errorOf(arrival.Wait(t.Context())), transport.ErrClosed)
	wantError(t, errorOf(decode.tryExpect("r", prefill, 1)), transport.ErrClosed)
	wantError(t, errorOf(push.Wait(t.Context())), transport.ErrPeerLost, "decode-0")
	prefill.wantHeld(0)
}

func TestNewEngineOnTheSameEndpointIsLinkedAgain(t *testing.T) {
	prefill, decode := newPair(t)
	must(prefill.engine.Link(t.Context(), decode.engine.Self()))
	must(decode.tryExpect("r", prefill, 1))
	push := must(prefill.tryPush("r", decode, 1))
	check(decode.engine.Close())
	<-push.Done()
	wantError(t, errorOf(decode.engine.Allocate(kvcache.FastDeploy(geometry, 1))), transport.ErrClosed)

	decode.engine = start(kvcache.Config{Role: kvcache.Decode, ID: "decode-0", Endpoint: decode})
	decode.allocate(kvcache.FastDeploy(geometry, blocks))
	prefill.send(decode, "r", []int{1}, []int{2})
}

func TestRefusedRequests(t *testing.T) {
	prefill, decode := newPair(t)
	stranger := newRank(t, "prefill-1", kvcache.Prefill)
	must(decode.tryExpect("r", prefill, 1, 2))
	for _, test := range []struct {
		err, want error
		says      string
	}{
		{errorOf(decode.tryPush("r", prefill, 1)), kvcache.ErrRole, "decode-0 is a decode engine"},
		{errorOf(prefill.tryExpect("r", decode, 1)), kvcache.ErrRole, "prefill-0 is a prefill engine"},
		{errorOf(prefill.tryPush("r", stranger, 1)), kvcache.ErrRole, "prefill-1"},
		{errorOf(prefill.cache.Push(ended(), request("other", peers(decode), 1))), kvcache.ErrCanceled, ") to expect it"},
		{errorOf(stranger.tryPush("r", decode, 1, 2)), kvcache.ErrNotExpected, "but from prefill-0"},
		{errorOf(prefill.tryPush("r", decode, 1, blocks)), transport.ErrOutOfRange, "block 64"},
		{errorOf(decode.tryExpect("s", prefill, -1)), transport.ErrOutOfRange, "block -1"},
		{errorOf(decode.tryExpect("s", prefill, 3, 2)), kvcache.ErrBusy, "block 2"},
		{errorOf(decode.tryExpect("s", prefill, 3, 3)), kvcache.ErrBusy, "block 3"},
		{errorOf(decode.tryExpect("r", prefill, 3)), kvcache.ErrBusy, "its ID"},
		{errorOf(decode.cache.Expect(t.Context(), kvcache.Request{ID: "s", Blocks: []int{3}, Tokens: 9})), transport.ErrOutOfRange, "the blocks hold 8"},
		{errorOf(decode.cache.Expect(t.Context(), kvcache.Request{ID: "s", Blocks: []int{3}, Whole: true})), nil, "either Blocks or Whole"},
		{errorOf(decode.tryExpect("", prefill, 3)), nil, "an ID must be"},
	} {
		wantError(t, test.err, test.want, test.says)
	}
	prefill.wantHeld(0)
	decode.wantHeld(2)
}

func TestATimeoutCountsFromTheCall(t *testing.T) {
	unborn := func(ctx context.Context, _ string) ([]transport.Address, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	prefill := newRankWith(t, kvcache.Config{Role: kvcache.Prefill, ID: "prefill-0", Resolve: unborn}, transport.Config{})
	push := kvcache.Request{ID: "r", Peers: []kvcache.Peer{{ID: "decode-0"}}, Timeout: time.Millisecond}
	wantError(t, errorOf(prefill.cache.Push(t.Context(), push)), context.DeadlineExceeded, "decode-0")

	// As from time.Until, for a deadline that has passed.
	offer := must(prefill.cache.Offer(t.Context(), kvcache.Request{ID: "r", Blocks: []int{1}, Timeout: -time.Second}))
	wantError(t, errorOf(offer.Wait(t.Context())), context.DeadlineExceeded)
}

func TestBlockingCallsAndRangesOfLayers(t *testing.T) {
	prefill, decode := newPair(t)
	received := inBackground(func() (transport.Result, error) {
		return decode.cache.Receive(t.Context(), request("r", peers(prefill), 5))
	})
	must(prefill.cache.Send(t.Context(), request("r", peers(decode), 3)))
	decode.wantContents(prefill.contents(3), 5)
	must(received())

	from, to := request("r", peers(decode), 4), request("r", peers(prefill), 5)
	from.Layers, to.Layers = kvcache.Layers{First: 1, Count: 2}, kvcache.Layers{First: 1, Count: 2}
	arrival := must(decode.cache.Expect(t.Context(), to))
	push := must(prefill.cache.Push(t.Context(), from))
	for _, bad := range []kvcache.Layers{{Count: 2}, {First: 1}, {First: 2, Count: 2}, {First: 2, Count: -1}, {First: math.MinInt, Count: 1}} {
		wantError(t, push.WriteLayers(bad, transport.After{}), transport.ErrOutOfRange, "layers 1 to 2")
	}
	check(push.WriteLayers(from.Layers, transport.After{}))
	wantError(t, push.Write(2), nil, "layer 2 was written twice")
	must(arrival.Wait(t.Context()))
	decode.wantContents(append(prefill.contents(3)[:2*blockSize], prefill.contents(4)[2*blockSize:]...), 5)
}
