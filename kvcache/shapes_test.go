package kvcache_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

func TestPresetsHaveTheirEnginesStrides(t *testing.T) {
	g := kvcache.Geometry{Layers: 7, Heads: 6, TPSize: 2, HeadDim: 5, BlockTokens: 4, DType: transport.BF16} // A row has 10 bytes.
	vllm := func(order string) kvcache.Layout { return must(kvcache.VLLM(g, 100, order)) }
	for name, test := range map[string]struct {
		layout  kvcache.Layout
		want    kvcache.Strides
		tensors int
	}{
		"FastDeploy": {kvcache.FastDeploy(g, 100), kvcache.Strides{Block: 120, Head: 40, Token: 10}, 14},
		"SGLang":     {kvcache.SGLang(g, 100), kvcache.Strides{Block: 120, Token: 30, Head: 10}, 14},
		"NHD":        {vllm("NHD"), kvcache.Strides{KV: 12000, Block: 120, Token: 30, Head: 10}, 7},
		"HND":        {vllm("HND"), kvcache.Strides{KV: 12000, Block: 120, Head: 40, Token: 10}, 7},
		"B2NHD":      {vllm("B2NHD"), kvcache.Strides{Block: 240, KV: 120, Token: 30, Head: 10}, 7},
		"B2HND":      {vllm("B2HND"), kvcache.Strides{Block: 240, KV: 120, Head: 40, Token: 10}, 7},
		"LBNHC":      {vllm("LBNHC"), kvcache.Strides{Block: 240, Token: 60, Head: 20, KV: 10}, 7},
		"LBHNC":      {vllm("LBHNC"), kvcache.Strides{Block: 240, Head: 80, Token: 20, KV: 10}, 7},
		"LHBNC":      {vllm("LHBNC"), kvcache.Strides{Head: 8000, Block: 80, Token: 20, KV: 10}, 7},
		"BLNHC":      {vllm("BLNHC"), kvcache.Strides{Block: 1680, Layer: 240, Token: 60, Head: 20, KV: 10}, 1},
		"BLHNC":      {vllm("BLHNC"), kvcache.Strides{Block: 1680, Layer: 240, Head: 80, Token: 20, KV: 10}, 1},
		"BHLNC":      {vllm("BHLNC"), kvcache.Strides{Block: 1680, Head: 560, Layer: 80, Token: 20, KV: 10}, 1},
		"MLA":        {kvcache.MLA(kvcache.Geometry{Layers: 61, HeadDim: 576, BlockTokens: 64, DType: transport.BF16}, 100), kvcache.Strides{Block: 64 * 1152, Token: 1152, Head: 1152}, 61},
	} {
		if sizes := must(test.layout.TensorSizes()); test.layout.Strides != test.want || len(sizes) != test.tensors {
			t.Errorf("%s has %d tensors with %+v", name, len(sizes), test.layout.Strides)
		}
	}
	wantError(t, errorOf(kvcache.VLLM(g, 1, "nhd")), nil, "want one of")
}

func TestScalesThatCannotBeConvertedAreRefused(t *testing.T) {
	prefill, decode := newInstance(t, kvcache.Prefill, 2), newRank(t, "decode-0", kvcache.Decode)
	decode.forbidReads()
	for says, scales := range map[string]kvcache.Scales{
		"not by token": {DType: transport.F32, PerHead: true},
		"not by head":  {DType: transport.F32, PerToken: true},
	} {
		prefill[0].reshape(func(g *kvcache.Geometry) { g.Scales, g.TPSize = scales, 2 })
		decode.reshape(func(g *kvcache.Geometry) { g.Scales, g.BlockTokens = scales, 16 })
		arrival := must(decode.cache.Expect(t.Context(), request("r", peers(prefill...), 1)))
		wantError(t, errorOf(prefill[0].tryPush("r", decode, 1, 2)), kvcache.ErrMismatch, says)
		wantError(t, errorOf(arrival.Wait(t.Context())), kvcache.ErrMismatch, says)
	}
}

func TestOneSourcesMismatchMovesNothingFromTheOthers(t *testing.T) {
	prefill, decode := newInstance(t, kvcache.Prefill, 2), newRank(t, "decode-0", kvcache.Decode)
	decode.forbidReads()
	arrival := must(decode.cache.Expect(t.Context(), request("r", peers(prefill...), 1)))
	good := writeAll(must(prefill[0].tryPush("r", decode, 1)))
	prefill[0].settle(decode)
	for _, err := range []error{errorOf(prefill[1].tryPush("r", decode, 1, 2)), errorOf(good.Wait(t.Context())), errorOf(arrival.Wait(t.Context()))} {
		wantError(t, err, kvcache.ErrMismatch, "prefill-1", "decode-0")
	}
}

func TestPeersInTheWrongOrderAreRefused(t *testing.T) {
	prefill, decode := newInstance(t, kvcache.Prefill, 2), newInstance(t, kvcache.Decode, 2)
	backwards := func(ranks []*rank) []kvcache.Peer { return peers(ranks[1], ranks[0]) }
	for _, test := range []struct {
		source                *rank
		sources, destinations []kvcache.Peer
		says                  string
	}{
		{prefill[1], backwards(prefill), backwards(decode), "lists the source as rank 0"},
		{prefill[0], backwards(prefill), peers(decode...), "does not read from"},
		{prefill[0], peers(prefill...), peers(decode[0]), "lists the destination as rank 0 of 1"},
	} {
		arrival := must(decode[0].cache.Expect(t.Context(), request("r", test.sources, 1)))
		wantError(t, errorOf(test.source.cache.Push(t.Context(), request("r", test.destinations, 1))), kvcache.ErrMismatch, test.says)
		wantError(t, errorOf(arrival.Wait(t.Context())), kvcache.ErrMismatch)
	}
	wantError(t, errorOf(decode[0].cache.Expect(t.Context(), request("r", make([]kvcache.Peer, 3)))), kvcache.ErrMismatch, "TP 3")
	wantError(t, errorOf(decode[1].cache.Expect(t.Context(), request("r", append(peers(prefill[0]), kvcache.Peer{})))), nil, "rank 1 of its Peers")
	wantError(t, errorOf(decode[1].cache.Expect(t.Context(), request("r", peers(prefill[0], prefill[0])))), nil, "twice")
	wantError(t, errorOf(decode[1].cache.Expect(t.Context(), request("r", nil))), nil, "no Peers")
}

func TestAReplicaThatNobodyReadsFromEndsAtOnce(t *testing.T) {
	r := newRank(t, "prefill-3", kvcache.Prefill)
	latent := kvcache.MLA(kvcache.Geometry{Layers: 3, HeadDim: 9, BlockTokens: 4, DType: transport.BF16}, 8)
	latent.Geometry.TPSize, latent.Geometry.TPRank = 4, 3
	r.allocate(latent)
	push := must(r.cache.Push(t.Context(), request("r", []kvcache.Peer{{ID: "never dialled"}, {}}, 1)))
	r.wantHeld(0)
	if result := must(writeAll(push).Wait(ended())); result != (transport.Result{}) {
		t.Errorf("got %v", result)
	}
}

// Two pipeline stages fill different layers of the same blocks at once.
func TestLayerRangesOfOneBlockMoveSideBySide(t *testing.T) {
	first, decode := newPair(t)
	second := newRank(t, "prefill-1", kvcache.Prefill).reshape(func(g *kvcache.Geometry) { g.Layers = 2 })
	first.reshape(func(g *kvcache.Geometry) { g.Layers = 1 })
	expect := func(id string, from *rank, layers kvcache.Layers) (*kvcache.Arrival, error) {
		return decode.cache.Expect(t.Context(), kvcache.Request{ID: id, Peers: peers(from), Blocks: []int{5}, Layers: layers})
	}
	a, b := must(expect("a", first, kvcache.Layers{Count: 1})), must(expect("b", second, kvcache.Layers{First: 1, Count: 2}))
	wantError(t, errorOf(expect("c", first, kvcache.Layers{First: 2, Count: 1})), kvcache.ErrBusy, "block 5")
	wantError(t, errorOf(expect("c", first, kvcache.Layers{First: 2})), transport.ErrOutOfRange)
	writeAll(must(first.tryPush("a", decode, 1)))
	writeAll(must(second.tryPush("b", decode, 2)))
	must(a.Wait(t.Context()))
	must(b.Wait(t.Context()))
	decode.wantContents(append(first.contents(1), second.contents(2)...), 5)
}

func TestAWholeCacheMayHaveMoreBlocksThanANoticeCouldList(t *testing.T) {
	const many = transport.MaxNotice + 1
	prefill, decode := newPair(t)
	prefill.allocate(kvcache.MLA(kvcache.Geometry{Layers: 1, HeadDim: 1, BlockTokens: 1, DType: transport.U8}, many))
	decode.allocate(kvcache.MLA(kvcache.Geometry{Layers: 1, HeadDim: 1, BlockTokens: 1, DType: transport.U8}, many+9))
	want := slices.Clone(decode.cache.Tensors()[0].Host)
	copy(want, prefill.cache.Tensors()[0].Host)
	arrival := must(decode.cache.Expect(t.Context(), kvcache.Request{ID: "r", Peers: peers(prefill), Whole: true}))
	decode.wantHeld(many + 9)
	writeAll(must(prefill.cache.Push(t.Context(), kvcache.Request{ID: "r", Peers: peers(decode), Whole: true})))
	if result := must(arrival.Wait(t.Context())); result.Bytes != many || !bytes.Equal(decode.cache.Tensors()[0].Host, want) {
		t.Errorf("got %v, or the wrong bytes", result)
	}
	wantError(t, errorOf(decode.tryExpect("r", prefill, make([]int, 1<<17+1)...)), nil, "limit of 131072")

	decode.allocate(kvcache.MLA(kvcache.Geometry{Layers: 1, HeadDim: 1, BlockTokens: 1, DType: transport.U8}, 9))
	must(decode.cache.Expect(t.Context(), kvcache.Request{ID: "r", Peers: peers(prefill), Whole: true}))
	wantError(t, errorOf(prefill.cache.Push(t.Context(), kvcache.Request{ID: "r", Peers: peers(decode), Whole: true})), kvcache.ErrMismatch, "all 9 blocks")
}

func TestARequestKeepsFourReadsUnderWay(t *testing.T) {
	prefill, decode := newPair(t)
	layout := kvcache.MLA(kvcache.Geometry{Layers: 3, HeadDim: 4 << 20, BlockTokens: 1, DType: transport.U8}, 8)
	prefill.cache, decode.cache = must(prefill.engine.Allocate(layout)), must(decode.engine.Allocate(layout))
	var reads atomic.Int32
	decode.aroundRead = func(ctx context.Context, _ func(context.Context) error) error {
		reads.Add(1)
		<-ctx.Done()
		return ctx.Err()
	}
	arrival := must(decode.tryExpect("r", prefill, rand.Perm(8)...))
	writeAll(must(prefill.tryPush("r", decode, rand.Perm(8)...)))
	prefill.settle(decode)
	if arrival.Cancel(); reads.Load() != 4 {
		t.Errorf("%d reads were under way", reads.Load())
	}
}

func TestTheSteadyStateAllocatesNothingForEachBlock(t *testing.T) {
	const few, many = 8, 4096
	prefill, decode := newPair(t)
	prefill.allocate(kvcache.FastDeploy(geometry, many))
	decode.allocate(kvcache.FastDeploy(geometry, many))
	decode.aroundRead = func(context.Context, func(context.Context) error) error { return nil } // Back ends have tests of their own.
	allocations := func(count int) float64 {
		from, to := rand.Perm(many)[:count], rand.Perm(many)[:count]
		return testing.AllocsPerRun(5, func() {
			arrival := must(decode.tryExpect("r", prefill, to...))
			must(writeAll(must(prefill.tryPush("r", decode, from...))).Wait(t.Context()))
			must(arrival.Wait(t.Context()))
		})
	}
	allocations(many)
	if small, large := allocations(few), allocations(many); large > small+many/100 {
		t.Errorf("%v allocations for %d blocks, and %v for %d", small, few, large, many)
	}
}
