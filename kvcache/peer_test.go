package kvcache_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

// blackHole is an address that takes connections and never answers.
func blackHole(t *testing.T) transport.Address {
	listener := must(net.Listen("tcp", loopback))
	t.Cleanup(func() { listener.Close() })
	return transport.Address{HostPort: listener.Addr().String()}
}

func TestLinkAndUnlinkGiveAStatusForEachPeerAndCanBeRepeated(t *testing.T) {
	r, a, b := newRank(t, "r", kvcache.Mixed), newRank(t, "a", kvcache.Mixed), newRank(t, "b", kvcache.Mixed)
	impostor := kvcache.Peer{ID: "c", Addresses: b.engine.Self().Addresses}
	for range 2 {
		statuses, err := r.engine.Link(t.Context(), a.engine.Self(), impostor, r.engine.Self(), kvcache.Peer{ID: "d"}, kvcache.Peer{})
		wantError(t, err, kvcache.ErrWrongPeer)
		check(errors.Join(statuses[0].Err, statuses[2].Err))
		wantError(t, statuses[1].Err, kvcache.ErrWrongPeer, `is "b", not "c"`)
		wantError(t, statuses[3].Err, kvcache.ErrNotLinked, `"d"`)
		wantError(t, statuses[4].Err, nil, "ID must be")
		if statuses[0].Backend != backend().Backends[0] || statuses[0].Address.Name != "a" {
			t.Errorf("got %+v", statuses[0])
		}
	}
	if links := r.engine.Links(); len(links) != 2 || links[0].ID != "a" || links[1].ID != "r" || !a.engine.Linked("r") || b.engine.Linked("r") {
		t.Errorf("got %+v", links)
	}
	r.send(r, "to itself", []int{1}, []int{2})

	arrival := must(r.cache.Expect(t.Context(), request("r", byID(a), 1)))
	for range 2 {
		if statuses := must(r.engine.Unlink(t.Context(), "a", "r", "never linked")); len(statuses) != 3 || len(r.engine.Links()) > 0 {
			t.Errorf("got %+v, and %+v are left", statuses, r.engine.Links())
		}
	}
	wantError(t, errorOf(arrival.Wait(t.Context())), kvcache.ErrNotLinked, "r has unlinked a")
	wantError(t, errorOf(r.cache.Expect(t.Context(), request("r", byID(a), 1))), kvcache.ErrNotLinked)
	testkit.Eventually(t, "the peer has noticed", func() bool { return !a.engine.Linked("r") })
	a.send(r, "r", []int{1}, []int{2})
}

func TestAPeerFromLinkIsDialledByItsIDAfterARestart(t *testing.T) {
	knowsNobody := func(context.Context, string) ([]transport.Address, error) { return nil, nil }
	for _, config := range []kvcache.Config{{}, {Resolve: knowsNobody}} {
		config.Role, config.ID = kvcache.Decode, "decode-0"
		decode, port := newRankWith(t, config, transport.Config{}), must(net.Listen("tcp", loopback)).(*net.TCPListener)
		kept := must(port.File()) // So that nobody takes the port during the restart.
		prefill := newRankWith(t, kvcache.Config{Role: kvcache.Prefill, ID: "prefill-0"}, transport.Config{Listener: port})
		must(decode.engine.Link(t.Context(), peers(prefill)...))
		prefill.Close()
		testkit.Eventually(t, "decode has noticed", func() bool { return !decode.engine.Linked("prefill-0") })
		prefill = newRankWith(t, kvcache.Config{Role: kvcache.Prefill, ID: "prefill-0"}, transport.Config{Listener: must(net.FileListener(kept))})
		kept.Close()
		must(decode.cache.Expect(t.Context(), request("r", byID(prefill), 1)))
	}
}

func TestTwoEnginesWithOneIDDoNotLink(t *testing.T) {
	a, b := newRank(t, "twin", kvcache.Mixed), newRank(t, "twin", kvcache.Mixed)
	wantError(t, errorOf(a.engine.Link(t.Context(), peers(b)...)), kvcache.ErrWrongPeer, "both engines")
}

func TestEveryAddressIsTriedWhileTheFirstHangs(t *testing.T) {
	prefill, decode := newPair(t)
	other := newRank(t, "other", kvcache.Decode)
	hole := blackHole(t)
	var dials atomic.Int32
	prefill.beforeDial = func(ctx context.Context) error {
		if dials.Add(1) == 1 {
			<-ctx.Done() // Longer than any time-out.
		}
		return ctx.Err()
	}
	peer := decode.engine.Self()
	peer.Addresses = slices.Concat([]transport.Address{hole, {HostPort: "no port"}}, other.engine.Self().Addresses, peer.Addresses)
	peer.Addresses[3].Via = "127.0.0.1"
	if status := must(prefill.engine.Link(t.Context(), peer))[0]; status.Address.Name != "decode-0" || other.engine.Linked("prefill-0") {
		t.Errorf("got %+v", status)
	}
}

func TestATimeOutRuinsNothing(t *testing.T) {
	prefill, decode := newPair(t)
	ctx, cancel := context.WithCancel(t.Context())
	linking := inBackground(func() ([]kvcache.LinkStatus, error) {
		return prefill.engine.Link(ctx, decode.engine.Self(), kvcache.Peer{ID: "slow", Addresses: []transport.Address{blackHole(t)}})
	})
	testkit.Eventually(t, "decode is linked", func() bool { return prefill.engine.Linked("decode-0") })
	cancel()
	statuses, err := linking()
	wantError(t, err, nil, "slow")
	check(statuses[0].Err)

	prefill.beforeDial = func(context.Context) error { return errors.New("the link was lost") }
	decode.beforeDial = prefill.beforeDial
	wantError(t, errorOf(prefill.cache.Push(ended(), request("r", byID(decode), 1))), context.Canceled)
	prefill.settle(decode)
	wantError(t, errorOf(must(decode.tryExpect("r", prefill, 1)).Wait(ended())), context.Canceled)
	prefill.send(decode, "r", []int{1}, []int{2})
}

func TestALinkThatTimesOutDoesNotFailThePeersRequests(t *testing.T) {
	prefill, decode := newPair(t)
	resumed := make(chan struct{})
	prefill.beforeReceive = func(ctx context.Context) error {
		select {
		case <-resumed:
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	ctx, cancel := context.WithCancel(t.Context())
	linking := inBackground(func() ([]kvcache.LinkStatus, error) { return prefill.engine.Link(ctx, decode.engine.Self()) })
	testkit.Eventually(t, "decode has the link", func() bool { return decode.engine.Linked("prefill-0") })
	arrival := must(decode.tryExpect("r", prefill, 1))
	cancel()
	wantError(t, errorOf(linking()), context.Canceled, "decode-0")
	close(resumed)
	writeAll(must(prefill.tryPush("r", decode, 1)))
	must(arrival.Wait(t.Context()))
}

func TestEnginesThatDialEachOtherAtOnceBothWork(t *testing.T) {
	a, b := newRank(t, "a", kvcache.Mixed), newRank(t, "b", kvcache.Mixed)
	proceed := make(chan error)
	first, _ := a.stallFirstDial(t.Context(), b, proceed)
	second, _ := b.stallFirstDial(t.Context(), a, proceed)
	close(proceed)
	check(errors.Join(<-first, <-second))
	a.send(b, "r", []int{1}, []int{2})
	b.send(a, "r", []int{3}, []int{4})
}

func TestAnEngineWithNoListenerWorksBothWays(t *testing.T) {
	listener := newRank(t, "listener", kvcache.Mixed)
	dialler := newRankWith(t, kvcache.Config{Role: kvcache.Mixed, ID: "dialler"}, transport.Config{})
	wantError(t, errorOf(listener.tryExpect("r", dialler, 1)), kvcache.ErrNotLinked, "have it link")
	dialler.send(dialler, "to itself", []int{1}, []int{2})
	must(dialler.engine.Link(t.Context(), peers(listener)...))
	dialler.send(listener, "r", []int{1}, []int{2})
	listener.send(dialler, "r", []int{3}, []int{4})
	check(dialler.cache.AddKey("model"))
	must(must(listener.cache.PullFrom(t.Context(), request("r", byID(dialler), 9), kvcache.Source{Key: "model", Blocks: []int{8}})).Wait(t.Context()))
	listener.wantContents(dialler.contents(8), 9)
}

func TestResolveIsAskedAgainAfterAStaleAddress(t *testing.T) {
	prefill := newRank(t, "prefill-0", kvcache.Prefill)
	stale := prefill.engine.Self()
	stale.Addresses[0].Generation += 2
	answers, unknown := [][]transport.Address{stale.Addresses, {prefill.Address()}}, errors.New("no such rank")
	resolve := func(_ context.Context, id string) (next []transport.Address, err error) {
		if id != "prefill-0" {
			return next, unknown
		}
		next, answers = answers[0], answers[1:]
		return next, nil
	}
	decode := newRankWith(t, kvcache.Config{Role: kvcache.Decode, ID: "decode-0", Resolve: resolve}, transport.Config{})
	must(decode.cache.Expect(t.Context(), request("r", byID(prefill), 1)))
	must(decode.cache.Expect(t.Context(), request("s", byID(prefill), 2))) // It is linked, and a third question would panic.
	wantError(t, errorOf(decode.engine.Link(t.Context(), kvcache.Peer{ID: "prefill-9"})), unknown, "prefill-9")
	wantError(t, errorOf(newRank(t, "decode-1", kvcache.Decode).engine.Link(t.Context(), stale)), transport.ErrStale)
}

func TestASearchForAPeerEndsWhenThatPeerDials(t *testing.T) {
	searching := make(chan struct{})
	unpublished := func(ctx context.Context, _ string) ([]transport.Address, error) {
		close(searching)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	decode := newRankWith(t, kvcache.Config{Role: kvcache.Decode, ID: "decode-0", Resolve: unpublished}, transport.Config{Listen: loopback})
	prefill := newRankWith(t, kvcache.Config{Role: kvcache.Prefill, ID: "prefill-0"}, transport.Config{})
	received := inBackground(func() (transport.Result, error) {
		return decode.cache.Receive(t.Context(), request("r", byID(prefill), 1))
	})
	<-searching
	must(prefill.cache.Send(t.Context(), request("r", peers(decode), 2)))
	must(received())
}
