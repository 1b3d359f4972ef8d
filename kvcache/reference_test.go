package kvcache_test

import (
	"github.com/muster/muster/kvcache"
)

// An image is the bytes of a cache's tensors, with the plainest reading of its layout.
// It shares no code with the engine.
type image struct {
	kvcache.Layout
	tensors [][]byte
}

func (m image) localHeads() (first, count int) {
	g := m.Geometry
	return g.TPRank * g.Heads / g.TPSize, max(1, g.Heads/g.TPSize)
}

func (m image) parts() int {
	if m.Geometry.Latent {
		return 1
	}
	return 2
}

// A cell is one head and token of a layer's K or V, in a block.
type cell struct{ layer, kv, block, head, token int }

// split returns the tensor of a cell, among those with these strides, and how many those are.
func (m image) split(s kvcache.Strides, c cell) (tensor, tensors int) {
	tensors = 1
	if s.KV == 0 {
		tensor, tensors = c.kv, m.parts()
	}
	if s.Layer == 0 {
		tensor, tensors = tensor+c.layer*tensors, tensors*m.Geometry.Layers
	}
	return tensor, tensors
}

func offset(s kvcache.Strides, c cell) int64 {
	return int64(c.layer)*s.Layer + int64(c.kv)*s.KV + int64(c.block)*s.Block + int64(c.head)*s.Head + int64(c.token)*s.Token
}

func (m image) element(c cell, dim int) []byte {
	tensor, _ := m.split(m.Strides, c)
	size := m.Geometry.DType.Bits() / 8
	return m.tensors[tensor][offset(m.Strides, c):][dim*size:][:size]
}

// scale returns the one that applies to a cell.
func (m image) scale(c cell) []byte {
	scales := m.Geometry.Scales
	if !scales.PerHead {
		c.head = 0
	}
	if !scales.PerToken {
		c.token = 0
	}
	_, before := m.split(m.Strides, c)
	tensor, _ := m.split(m.ScaleStrides, c)
	return m.tensors[before+tensor][offset(m.ScaleStrides, c):][:scales.DType.Bits()/8]
}

// copyByElement gives a rank its heads of a request, each from the last source that has it.
func copyByElement(to image, toRequest kvcache.Request, sources []image, fromRequest kvcache.Request, tokens, layers int) {
	locate := func(m image, r kvcache.Request, layer, kv, head, token int) cell {
		first, _ := m.localHeads()
		c := cell{r.Layers.First + layer, kv, token / m.Geometry.BlockTokens, head - first, token % m.Geometry.BlockTokens}
		if !r.Whole {
			c.block = r.Blocks[c.block]
		}
		return c
	}
	first, heads := to.localHeads()
	for head := first; head < first+heads; head++ {
		var from image
		for _, source := range sources {
			if first, _ := source.localHeads(); first <= head {
				from = source
			}
		}
		for n := range layers * to.parts() * tokens {
			layer, kv, token := n/tokens/to.parts(), n/tokens%to.parts(), n%tokens
			t, f := locate(to, toRequest, layer, kv, head, token), locate(from, fromRequest, layer, kv, head, token)
			for dim := range to.Geometry.HeadDim {
				copy(to.element(t, dim), from.element(f, dim))
			}
			if to.Geometry.Scales.DType != "" {
				copy(to.scale(t), from.scale(f))
			}
		}
	}
}
