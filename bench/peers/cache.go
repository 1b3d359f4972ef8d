//go:build linux

package main

import (
	"encoding/json"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/bench/peers/party"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

// A request is the KV cache of one prompt, in blocks that are picked at random from a larger pool at each end.
type request struct {
	geometry       kvcache.Geometry
	blocks, inPool int
}

// Both requests have 4,096 tokens: of Llama-3-8B at TP 1, and of one rank of Llama-3-70B at TP 8.
func (b *bench) request32K() request {
	return request{kvcache.Geometry{Layers: 32, Heads: 8, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}, sized(b, 256, 4), sized(b, 384, 6)}
}

func (b *bench) request4K() request {
	return request{kvcache.Geometry{Layers: 80, Heads: 1, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}, sized(b, 256, 4), sized(b, 1024, 16)}
}

func (r request) blockBytes() int {
	return r.geometry.Heads * r.geometry.HeadDim * r.geometry.BlockTokens * r.geometry.DType.Bits() / 8
}

// A mover is the two ends of a transfer.
type mover struct {
	command []string
	// part is the type that takes the orders.
	part string
	// forced is the back end to ask for, if any, and expected the one that the destination must name.
	forced, expected string
	plain            bool
}

// by gives samples that run from the order to both ends until both know that the request is whole.
func (r request) by(name string, m mover) contender {
	return contender{name: name, open: func(t *team) sampler {
		setup := party.CacheSetup{Geometry: r.geometry, Tensors: 2 * r.geometry.Layers, BlockBytes: r.blockBytes(), Blocks: r.inPool, Plain: m.plain}
		ends, seats := loopback.seat(t, 2, m.forced, m.command)
		var cards [2]json.RawMessage
		ends.each(func(i int, p *process) {
			own := setup
			own.Seat = seats[i]
			p.call(m.part+".Start", own, &cards[i])
		})
		ends.each(func(i int, p *process) { p.call(m.part+".Meet", cards[1-i], nil) })
		bytes := int64(r.blocks * setup.Tensors * setup.BlockBytes)
		return func(int) (s sample) {
			var backends [2]string
			var sums [2]uint32
			ends.call(m.part+".Prepare", party.Request{From: rand.Perm(r.inPool)[:r.blocks], To: rand.Perm(r.inPool)[:r.blocks]})
			t.carries(!slices.Contains([]string{"shm", "memcpy", "process_vm_readv"}, m.expected), bytes, func() {
				s = perGB(bytes, func() { ends.each(func(i int, p *process) { p.call(m.part+".Move", nil, &backends[i]) }) })
			})
			ends.each(func(i int, p *process) { p.call(m.part+".Sum", nil, &sums[i]) })
			if m.expected == "memcpy" {
				ends[1].call(m.part+".SourceSum", nil, &sums[0])
			}
			t.require(backends[1] == m.expected, "the blocks came over %s, not %s", backends[1], m.expected)
			t.require(sums[0] == sums[1], "the blocks that arrived differ from those that were sent")
			return s
		}
	}}
}

// engines are Muster on the engine's memory, and on the caller's.
func (b *bench) engines(r request, forced, expected string) []contender {
	both := []contender{
		r.by("engine's memory", mover{b.inGo(), "Cache", forced, expected, false}),
		r.by("plain_memory", mover{b.inGo(), "Cache", forced, expected, true}),
	}
	both[0].ours, both[1].ours = true, true
	return both
}

func (b *bench) syscalls(r request, name string, plain bool) contender {
	return r.by(name, mover{b.inGo(), "Syscalls", name, name, plain})
}

func (b *bench) cacheTCP(r request) trial {
	peer := func(name, backend, script string, args ...string) contender {
		return r.by(name, mover{b.inPython(script, args...), "Cache", backend, backend, false})
	}
	return trial{1, 11, append(b.engines(r, "tcp", "tcp"),
		iperf3(), b.syscalls(r, "writev", false), ucxPut(r.blockBytes(), "tcp"),
		peer("NIXL read", "READ", "nixl_end.py"), peer("NIXL write", "WRITE", "nixl_end.py"),
		peer("Mooncake", "tcp", "mooncake_end.py"), peer("Gloo", "tcp", "gloo_rank.py", "cache"),
	)}
}

func (b *bench) cacheLocal() trial {
	r := b.request32K()
	return trial{2, 15, append(b.engines(r, "", "shm"),
		b.syscalls(r, "memcpy", false), b.syscalls(r, "process_vm_readv", true), ucxPut(r.blockBytes(), "sm,self"),
	)}
}
