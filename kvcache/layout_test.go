package kvcache_test

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

// register gives the rank a cache of the test's memory, with each block's V behind its K, and returns that memory.
func (r *rank) register(layout kvcache.Layout) ([][]byte, error) {
	var memory [][]byte
	var tensors []transport.Memory
	for range layout.Geometry.Layers {
		both := make([]byte, blocks*3*blockSize)
		memory = append(memory, both)
		tensors = append(tensors, transport.Memory{Host: both}, transport.Memory{Host: both[blockSize:]})
	}
	var err error
	r.cache, err = r.engine.Register(layout, tensors)
	return memory, err
}

func TestStridesPlaceBlocksInTheCallersMemory(t *testing.T) {
	prefill, decode := newPair(t)
	padded := kvcache.Strides{Block: 3 * blockSize, Head: 64, Token: 8}
	memory := must(decode.register(kvcache.Layout{Geometry: geometry, Blocks: blocks, Strides: padded}))
	prefill.send(decode, "r", []int{7}, []int{2})
	for layer, got := range memory {
		want := make([]byte, len(got))
		k, v := prefill.cache.Block(layer, 7)
		copy(want[6*blockSize:], k)
		copy(want[7*blockSize:], v)
		if !bytes.Equal(got, want) {
			t.Errorf("layer %d is not where its strides put it", layer)
		}
	}
}

func TestMismatchMovesNothingAndNamesBothSides(t *testing.T) {
	with := func(change func(*kvcache.Layout)) kvcache.Layout {
		layout := kvcache.Layout{Geometry: geometry, Blocks: blocks}
		change(&layout)
		return layout
	}
	for says, layout := range map[string]kvcache.Layout{
		"2 layers":         with(func(l *kvcache.Layout) { l.Geometry.Layers = 2 }),
		"of 4 BF16":        with(func(l *kvcache.Layout) { l.Geometry.DType = transport.BF16 }),
		"4 heads of 2":     with(func(l *kvcache.Layout) { l.Geometry.Heads, l.Geometry.HeadDim = 4, 2 }),
		"with no V":        with(func(l *kvcache.Layout) { l.Geometry.Latent = true }),
		"F32 scales":       with(func(l *kvcache.Layout) { l.Geometry.Scales.DType = transport.F32 }),
		"expects 8 tokens": with(func(l *kvcache.Layout) { l.Geometry.BlockTokens = 4 }),
	} {
		prefill, decode := newPair(t)
		decode.forbidReads()
		decode.allocate(layout)
		arrival := must(decode.tryExpect("r", prefill, 1, 2))
		for _, err := range []error{errorOf(prefill.tryPush("r", decode, 1, 2)), errorOf(arrival.Wait(t.Context()))} {
			wantError(t, err, kvcache.ErrMismatch, says, "prefill-0", "decode-0")
		}
		prefill.wantHeld(0)
		decode.wantHeld(0)
	}
}

func TestBadCaches(t *testing.T) {
	r := newRank(t, "mixed", kvcache.Mixed)
	strided := func(strides kvcache.Strides) error {
		return errorOf(r.register(kvcache.Layout{Geometry: geometry, Blocks: blocks, Strides: strides}))
	}
	shaped := func(change func(*kvcache.Geometry)) error {
		g := geometry
		change(&g)
		return errorOf(r.engine.Allocate(kvcache.FastDeploy(g, 1)))
	}
	host, device := transport.Memory{Host: make([]byte, 1)}, transport.Memory{Device: &transport.DeviceMemory{Pointer: 4096, Size: 1}}
	huge, untyped := geometry, geometry
	huge.Heads, untyped.DType = math.MaxInt, ""
	for says, err := range map[string]error{
		"above zero":              errorOf(r.engine.Allocate(kvcache.FastDeploy(geometry, 0))),
		"exceed the limits":       errorOf(r.engine.Allocate(kvcache.FastDeploy(geometry, math.MaxInt))),
		"cannot be split at TP 3": shaped(func(g *kvcache.Geometry) { g.TPSize = 3 }),
		"TP 2 has no rank 2":      shaped(func(g *kvcache.Geometry) { g.TPSize, g.TPRank = 2, 2 }),
		"TP size of -1":           shaped(func(g *kvcache.Geometry) { g.TPSize = -1 }),
		"scales need a DType":     shaped(func(g *kvcache.Geometry) { g.Scales.PerHead = true }),
		"or all on one GPU":       errorOf(r.engine.Register(kvcache.MLA(kvcache.Geometry{Layers: 2, HeadDim: 1, BlockTokens: 1, DType: transport.U8}, 1), []transport.Memory{host, device})),
		"overflows":               errorOf(r.engine.Allocate(kvcache.FastDeploy(huge, 1))),
		"unknown dtype":           errorOf(r.engine.Allocate(kvcache.FastDeploy(untyped, 1))),
		"memory was given for 0":  errorOf(r.engine.Register(kvcache.Layout{Geometry: geometry, Blocks: 1}, nil)),
		"a Token stride of 4":     strided(kvcache.Strides{Block: blockSize, Head: 32, Token: 4}),
		"a Block stride of 64":    strided(kvcache.Strides{Block: 64, Head: 64, Token: 8}),
		"256 TiB":                 strided(kvcache.Strides{Block: math.MaxInt64, Head: 64, Token: 8}),
		"elements of tensors":     strided(kvcache.Strides{}),
		"tensor 0: 64 blocks":     strided(kvcache.Strides{Block: 4 * blockSize, Head: 64, Token: 8}),
	} {
		wantError(t, err, nil, says)
	}
}

func TestHostCacheRefusesDeviceWork(t *testing.T) {
	prefill, decode := newPair(t)
	after := transport.After{Event: 1}
	request := kvcache.Request{ID: "r", Peers: peers(prefill), After: after}
	wantError(t, errorOf(decode.cache.Expect(t.Context(), request)), errors.ErrUnsupported)
	must(decode.tryExpect("r", prefill))
	push := must(prefill.tryPush("r", decode))
	wantError(t, push.WriteAfter(0, after), errors.ErrUnsupported)
	must(writeAll(push).Wait(t.Context()))
}
