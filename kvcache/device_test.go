//go:build gpu

package kvcache_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

var deviceMemory = medium{
	device: new(0),
	alloc: func(t *testing.T, size int64) transport.Memory {
		return transport.Memory{Device: new(cudatest.Alloc(t, cudatest.Open(t, 0), size))}
	},
	write: func(t testing.TB, to transport.Memory, data []byte) { cudatest.Write(t, *to.Device, data) },
	read:  func(t testing.TB, from transport.Memory) []byte { return cudatest.Read(t, *from.Device) },
}

func TestRandomTransfersMatchTheReferenceOnAGPU(t *testing.T) {
	t.Run("device to device", func(t *testing.T) { runProperty(t, backend(), deviceMemory, deviceMemory, 60) })
	t.Run("host to device", func(t *testing.T) { runProperty(t, backend(), hostMemory, deviceMemory, 20) })
	t.Run("device to host", func(t *testing.T) { runProperty(t, backend(), deviceMemory, hostMemory, 20) })
}

// A gpuRank has a cache of zeros on the GPU, with one layer and no V, and a stream for its kernels.
type gpuRank struct {
	*rank
	stream *cuda.Stream
	ones   []byte
}

const gpuBlock = 256

func newGPUPair(t *testing.T) (prefill, decode gpuRank) {
	gpu := cudatest.Open(t, 0)
	var ranks [2]gpuRank
	for i, role := range []kvcache.Role{kvcache.Prefill, kvcache.Decode} {
		r := &ranks[i]
		r.rank = newRankWith(t, kvcache.Config{Role: role, ID: string(role), GPU: new(0)}, transport.Config{Listen: loopback})
		r.cache, r.ones = must(r.engine.Allocate(kvcache.MLA(kvcache.Geometry{Layers: 1, HeadDim: gpuBlock, BlockTokens: 1, DType: transport.U8}, 4))), cudatest.Pinned(t, gpu, gpuBlock)
		copy(r.ones, bytes.Repeat([]byte{1}, gpuBlock))
	}
	// This sets up any staging memory, which a driver may not do while a stream is held.
	arrival := must(ranks[1].tryExpect("warm", ranks[0].rank, 3))
	must(writeAll(must(ranks[0].tryPush("warm", ranks[1].rank, 3))).Wait(t.Context()))
	must(arrival.Wait(t.Context()))
	ranks[0].stream, ranks[1].stream = cudatest.Stream(t, gpu), cudatest.Stream(t, gpu)
	return ranks[0], ranks[1]
}

// slowKernel fills a block with ones, once it is released.
func (r gpuRank) slowKernel(block int) (release func()) {
	release = cudatest.Hold(r.t, r.stream.After())
	check(r.stream.Copy([]cuda.Copy{{To: r.cache.Tensors()[0].Device.Pointer + uintptr(block*gpuBlock), From: cuda.Address(r.ones), Size: gpuBlock}}))
	return release
}

func (r gpuRank) wantBlock(block int, value byte) {
	r.t.Helper()
	if got := cudatest.Read(r.t, *r.cache.Tensors()[0].Device)[block*gpuBlock:][:gpuBlock]; bytes.Count(got, []byte{value}) != gpuBlock {
		r.t.Errorf("block %d holds %x; want all %d", block, got, value)
	}
}

// overtake moves a request that waits for no device work, over the same link.
func (r gpuRank) overtake(to gpuRank) {
	arrival := must(to.tryExpect("fast", r.rank, 3))
	must(writeAll(must(r.tryPush("fast", to.rank, 3))).Wait(r.t.Context()))
	must(arrival.Wait(r.t.Context()))
}

func TestALayerWaitsForItsKernelAndNoOtherRequestDoes(t *testing.T) {
	for name, write := range map[string]func(*testing.T, gpuRank, kvcache.Request) *kvcache.Departure{
		"stream": func(t *testing.T, r gpuRank, request kvcache.Request) *kvcache.Departure {
			push := must(r.cache.Push(t.Context(), request))
			check(push.WriteAfter(0, r.stream.After()))
			return push
		},
		"event that is destroyed at once": func(t *testing.T, r gpuRank, request kvcache.Request) *kvcache.Departure {
			push, event := must(r.cache.Push(t.Context(), request)), cudatest.NewEvent(t, cudatest.Open(t, 0))
			check(push.WriteLayers(kvcache.Layers{}, event.Record(r.stream.After())))
			event.Destroy()
			return push
		},
		"request": func(t *testing.T, r gpuRank, request kvcache.Request) *kvcache.Departure {
			request.After = r.stream.After()
			return writeAll(must(r.cache.Push(t.Context(), request)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			prefill, decode := newGPUPair(t)
			arrival := must(decode.tryExpect("slow", prefill.rank, 1))
			release := prefill.slowKernel(0)
			push := write(t, prefill, request("slow", peers(decode.rank), 0))
			prefill.overtake(decode)
			decode.wantHeld(1)
			cudatest.Hold(t, prefill.stream.After()) // Work that is queued after the call is not waited for.
			release()
			must(push.Wait(t.Context()))
			must(arrival.Wait(t.Context()))
			decode.wantBlock(1, 1)
		})
	}
}

func TestNothingLandsUnderAKernelThatStillUsesTheBlocks(t *testing.T) {
	prefill, decode := newGPUPair(t)
	release := decode.slowKernel(1)
	arrival := must(decode.cache.Expect(t.Context(), kvcache.Request{ID: "slow", Peers: peers(prefill.rank), Blocks: []int{1}, After: decode.stream.After()}))
	writeAll(must(prefill.tryPush("slow", decode.rank, 0)))
	prefill.overtake(decode)
	decode.wantHeld(1)
	release()
	must(arrival.Wait(t.Context()))
	check(decode.stream.Wait(t.Context()))
	decode.wantBlock(1, 0)
}

func TestAHostCacheWaitsForACopyFromTheGPU(t *testing.T) {
	prefill, decode := newGPUPair(t)
	onGPU, pinned := prefill.cache.Tensors()[0].Device.Pointer, cudatest.Pinned(t, cudatest.Open(t, 0), 4*gpuBlock)
	offloaded := must(prefill.engine.Register(prefill.cache.Layout(), []transport.Memory{{Host: pinned}}))
	t.Cleanup(func() { check(offloaded.Close()) })
	arrival := must(decode.tryExpect("slow", prefill.rank, 1))
	release := prefill.slowKernel(0)
	check(prefill.stream.Copy([]cuda.Copy{{To: cuda.Address(pinned), From: onGPU, Size: gpuBlock}}))
	check(must(offloaded.Push(t.Context(), request("slow", peers(decode.rank), 0))).WriteAfter(0, prefill.stream.After()))
	prefill.overtake(decode)
	decode.wantHeld(1)
	release()
	must(arrival.Wait(t.Context()))
	decode.wantBlock(1, 1)
}

func TestCancelDoesNotWaitForAKernel(t *testing.T) {
	prefill, decode := newGPUPair(t)
	prefill.slowKernel(0)
	decode.slowKernel(1)
	arrival := must(decode.cache.Expect(t.Context(), kvcache.Request{ID: "r", Peers: peers(prefill.rank), Blocks: []int{1}, After: decode.stream.After()}))
	push := must(prefill.tryPush("r", decode.rank, 0))
	check(push.WriteAfter(0, prefill.stream.After()))
	wantError(t, errorOf(push.Wait(ended())), context.Canceled, "device work")
	wantError(t, errorOf(arrival.Wait(t.Context())), kvcache.ErrCanceled)
}

// With one GPU this holds trivially; the double has two.
func TestWorkWithNoOrdinalIsOnTheCachesGPU(t *testing.T) {
	last := must(cuda.Count()) - 1
	prefill, decode := newGPUPair(t)
	prefill.cache = must(prefill.engine.Register(prefill.cache.Layout(), []transport.Memory{
		{Device: new(cudatest.Alloc(t, cudatest.Open(t, last), 4*gpuBlock))},
	}))
	cudatest.Hold(t, transport.After{GPU: last, Stream: cuda.LegacyStream})
	must(decode.tryExpect("r", prefill.rank, 1))
	push := must(prefill.tryPush("r", decode.rank, 0))
	wantError(t, push.WriteAfter(0, transport.After{GPU: last + 1, Stream: cuda.LegacyStream}), nil, "and the cache on GPU")
	check(push.WriteAfter(0, transport.After{Stream: cuda.LegacyStream}))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(push.Wait(ctx)), context.DeadlineExceeded, "device work")
}
