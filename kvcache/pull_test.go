package kvcache_test

import (
	"context"
	"testing"
	"time"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

func (r *rank) pull(id string, from *rank, blocks ...int) *kvcache.Arrival {
	return must(r.cache.Pull(r.t.Context(), request(id, peers(from), blocks...)))
}

func TestAPushWaitsForItsExpectAndAPullForItsOffer(t *testing.T) {
	prefill, decode := newPair(t)
	must(prefill.engine.Link(t.Context(), peers(decode)...))
	early := prefill.pushEarly("r", decode)
	arrival := must(decode.tryExpect("r", prefill, 5))
	must(writeAll(must(early())).Wait(t.Context()))
	must(arrival.Wait(t.Context()))

	decode.pull("r", prefill, 7).Cancel() // A pull that gave up does not take the offer.
	arrival = decode.pull("r", prefill, 6)
	decode.settle(prefill)
	must(writeAll(must(prefill.cache.Offer(t.Context(), request("r", nil, 1)))).Wait(t.Context()))
	must(arrival.Wait(t.Context()))
	decode.wantContents(prefill.contents(0, 1), 5, 6)
}

func TestAnOfferLastsUntilEveryReaderHasPulled(t *testing.T) {
	prefill, decode := newRank(t, "prefill-0", kvcache.Prefill), newInstance(t, kvcache.Decode, 2)
	anyTwo := make([]kvcache.Peer, 2)
	offer := writeAll(must(prefill.cache.Offer(t.Context(), request("r", anyTwo, 3))))
	wantError(t, errorOf(prefill.cache.Offer(t.Context(), request("r", anyTwo, 4))), kvcache.ErrBusy, "still offered")
	must(decode[0].pull("r", prefill, 1).Wait(t.Context()))
	wantError(t, errorOf(decode[0].pull("r", prefill, 1).Wait(t.Context())), kvcache.ErrNotExpected, "twice")
	prefill.wantHeld(1)
	must(decode[1].pull("r", prefill, 1).Wait(t.Context()))
	if result := must(offer.Wait(t.Context())); result.Bytes != int64(2*geometry.Layers*blockSize) || result.Backend != backend().Backends[0] {
		t.Errorf("got %v", result)
	}
	prefill.wantHeld(0)
}

func TestOffersThatAreNotPulledAsTheyShouldBe(t *testing.T) {
	prefill, decode := newPair(t)
	offer := must(prefill.cache.Offer(t.Context(), kvcache.Request{ID: "r", Blocks: []int{3}, Timeout: time.Millisecond}))
	<-offer.Done()
	wantError(t, errorOf(offer.Wait(t.Context())), context.DeadlineExceeded, "rank 0 of 1 to pull")

	offer = must(prefill.cache.Offer(t.Context(), request("r", make([]kvcache.Peer, 2), 3)))
	for _, err := range []error{errorOf(decode.pull("r", prefill, 1).Wait(t.Context())), errorOf(offer.Wait(t.Context()))} {
		wantError(t, err, kvcache.ErrMismatch, "decode-0", "prefill-0", "TP 1", "2 Peers")
	}

	named := newRank(t, "decode-1", kvcache.Decode)
	offer = must(prefill.cache.Offer(t.Context(), request("r", peers(named), 3)))
	wantError(t, errorOf(decode.pull("r", prefill, 1).Wait(t.Context())), kvcache.ErrNotExpected, "decode-1")
	named.Close()
	wantError(t, errorOf(offer.Wait(t.Context())), transport.ErrPeerLost, "decode-1")
	prefill.wantHeld(0)
}

func TestAPullFailsIfTheSourceTakesItsBlocksBack(t *testing.T) {
	for _, byKey := range []bool{false, true} {
		prefill, decode := newPair(t)
		stalled, resume := decode.stallReads()
		var arrival *kvcache.Arrival
		if byKey {
			check(prefill.cache.AddKey("model"))
			arrival = must(decode.cache.PullFrom(t.Context(), request("r", peers(prefill), 1, 2), kvcache.Source{Key: "model", Blocks: []int{3, 4}}))
		} else {
			writeAll(must(prefill.cache.Offer(t.Context(), request("r", nil, 3, 4))))
			arrival = decode.pull("r", prefill, 1, 2)
		}
		<-stalled
		check(prefill.cache.Reclaim(5))
		prefill.wantHeld(2)
		check(prefill.cache.Reclaim(4))
		prefill.wantHeld(0)
		resume()
		wantError(t, errorOf(arrival.Wait(t.Context())), kvcache.ErrCanceled, "prefill-0 has taken its blocks back")
	}
}

func TestSharedBlocksCannotBePulledOnceTheyAreReclaimed(t *testing.T) {
	source, decode := newRank(t, "source", kvcache.Mixed), newRank(t, "decode-0", kvcache.Decode)
	pull := func(from kvcache.Source, blocks ...int) error {
		from.Key = "prefix"
		return errorOf(must(decode.cache.PullFrom(t.Context(), request("r", peers(source), blocks...), from)).Wait(t.Context()))
	}
	check(source.cache.Share("prefix", []int{9, 3, 7}))
	check(source.cache.Share("shorter", []int{9}))
	check(pull(kvcache.Source{Whole: true}, 0, 1, 2))
	check(pull(kvcache.Source{Blocks: []int{2, 0}}, 3, 4))
	decode.wantContents(source.contents(9, 3, 7, 7, 9), 0, 1, 2, 3, 4)
	wantError(t, pull(kvcache.Source{Blocks: []int{3}}, 0), transport.ErrOutOfRange, "blocks 0 to 2")
	wantError(t, errorOf(source.tryExpect("r", source, 3)), kvcache.ErrBusy, "block 3")
	wantError(t, source.cache.Share("prefix", []int{1}), kvcache.ErrBusy, `key "prefix"`)
	wantError(t, source.cache.AddKey("prefix"), kvcache.ErrBusy)
	wantError(t, source.cache.Share("other", []int{blocks}), transport.ErrOutOfRange)

	check(source.cache.Reclaim(7))
	wantError(t, pull(kvcache.Source{Whole: true}, 0, 1, 2), kvcache.ErrNotFound, `"prefix"`)
	source.wantHeld(1)
	must(source.engine.Find("shorter")).RemoveKey("shorter")
	source.wantHeld(0)
}

func TestRefusedPullsByKey(t *testing.T) {
	source, decode := newRank(t, "source", kvcache.Mixed), newRank(t, "decode-0", kvcache.Decode)
	decode.forbidReads()
	check(source.cache.AddKey("model"))
	filling := must(source.tryExpect("filling", source, 9))
	pull := func(from kvcache.Source) error {
		return errorOf(must(decode.cache.PullFrom(t.Context(), request("r", peers(source), 1), from)).Wait(t.Context()))
	}
	wantError(t, pull(kvcache.Source{Key: "other", Blocks: []int{1}}), kvcache.ErrNotFound, `"other"`)
	wantError(t, pull(kvcache.Source{Key: "model", Blocks: []int{blocks}}), transport.ErrOutOfRange, "source", "block 64")
	wantError(t, pull(kvcache.Source{Key: "model", Blocks: []int{9}}), kvcache.ErrBusy, "block 9")
	wantError(t, pull(kvcache.Source{Key: "model", Whole: true, Layers: kvcache.Layers{First: 2, Count: 2}}), transport.ErrOutOfRange, "layers 0 to 2")
	wantError(t, pull(kvcache.Source{Key: "model", Blocks: []int{1, 2}}), kvcache.ErrMismatch, "16 tokens", "8 tokens")
	decode.settle(source)
	source.wantHeld(1)
	filling.Cancel()
	check(source.engine.SwitchRole(kvcache.Decode))
	wantError(t, pull(kvcache.Source{Key: "model", Blocks: []int{1}}), kvcache.ErrRole)
}

func TestAnEngineCopiesBetweenItsOwnCachesInAnyRole(t *testing.T) {
	for _, roles := range [][2]kvcache.Role{{kvcache.Prefill, kvcache.Decode}, {kvcache.Decode, kvcache.Prefill}} {
		r := newInstance(t, roles[0], 2)[1]
		check(r.cache.AddKey("first"))
		want, self := r.contents(3), append([]kvcache.Peer{{}}, byID(r)...)
		r.allocate(r.cache.Layout())
		stalled, resume := r.stallReads()
		arrival := must(r.cache.PullFrom(t.Context(), request("r", self, 1), kvcache.Source{Key: "first", Blocks: []int{3}}))
		<-stalled
		check(r.engine.SwitchRole(roles[1]))
		resume()
		must(arrival.Wait(t.Context()))
		r.wantContents(want, 1)
	}
}

func TestAPushOrPullThatComesTooLateHearsWhyAtOnce(t *testing.T) {
	prefill, decode := newPair(t)
	must(decode.tryExpect("pushed", prefill, 1)).Cancel()
	wantError(t, errorOf(prefill.tryPush("pushed", decode, 1)), kvcache.ErrCanceled, "decode-0")
	wantError(t, errorOf(must(prefill.cache.Offer(t.Context(), request("pulled", nil, 1))).Wait(ended())), context.Canceled)
	wantError(t, errorOf(decode.pull("pulled", prefill, 1).Wait(t.Context())), kvcache.ErrCanceled, "prefill-0", "rank 0 of 1 to pull")

	// It is told once, and not at all if the ID has been used since.
	must(decode.tryExpect("again", prefill, 1)).Cancel()
	prefill.send(decode, "again", []int{1}, []int{1})
	for _, id := range []string{"pushed", "again"} {
		early := prefill.pushEarly(id, decode)
		arrival := must(decode.tryExpect(id, prefill, 1))
		must(writeAll(must(early())).Wait(t.Context()))
		must(arrival.Wait(t.Context()))
	}
}
