package weights_test

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

// padding is in the elements of a tensor that no shard has.
const padding = 0xee

// A reference is a model, with a version for each tensor. It slices them one element at a time, and shares no code with the package.
type reference struct {
	version uint64
	frozen  map[string]bool // These stay at version 0.
}

// whole returns one of the model's tensors. Each of its bytes differs from that of the version before.
func (r reference) whole(name string, dtype transport.DType, shape []int64) []byte {
	seed := fnv.New64()
	seed.Write([]byte(name))
	random, data := rand.New(rand.NewPCG(seed.Sum64(), 0)), make([]byte, must(dtype.Size(shape...)))
	step := byte(r.version)
	if r.frozen[name] {
		step = 0
	}
	for i := range data {
		data[i] = byte(random.Uint32()) + step
	}
	return data
}

// bytesOf returns what a tensor should hold.
func (r reference) bytesOf(t weights.Tensor) []byte {
	if t.Shards == nil {
		return r.whole(t.Name, t.DType, t.Shape)
	}
	width, data := int64(t.DType.Bits()/8), blank(t)
	for _, s := range t.Shards {
		whole := r.whole(s.Name, t.DType, s.Shape)
		for index := range indices(s.Size) {
			stacked := append(make([]int64, len(t.Shape)-len(index)), index...)
			copy(data[flat(t.Shape, s.At, stacked)*width:][:width], whole[flat(s.Shape, s.Start, index)*width:])
		}
	}
	return data
}

func blank(t weights.Tensor) []byte {
	return bytes.Repeat([]byte{padding}, int(must(t.DType.Size(t.Shape...))))
}

// indices yields every index of a shape, in one slice that it reuses.
func indices(shape []int64) iter.Seq[[]int64] {
	return func(yield func([]int64) bool) {
		index := make([]int64, len(shape))
		for more := !slices.Contains(shape, 0); more && yield(index); {
			more = false
			for d := len(shape) - 1; d >= 0 && !more; d-- {
				index[d] = (index[d] + 1) % shape[d]
				more = index[d] > 0
			}
		}
	}
}

func flat(shape, start, index []int64) (at int64) {
	for d, size := range shape {
		at = at*size + index[d]
		if start != nil {
			at += start[d]
		}
	}
	return at
}

// A layout is the tensors of one rank.
type layout []weights.Tensor

// shardBytes leaves out the padding.
func (l layout) shardBytes() (total int64) {
	for _, t := range l {
		if t.Shards == nil {
			total += must(t.DType.Size(t.Shape...))
		}
		for _, s := range t.Shards {
			total += must(t.DType.Size(s.Size...))
		}
	}
	return total
}

// A small transformer, with fewer KV heads than some TP sizes.
const hidden, heads, kvHeads, headDim, mlp, vocabulary, layers = 32, 8, 2, 4, 48, 101, 2

func layerShapes() map[string][]int64 {
	return map[string][]int64{
		"q": {heads * headDim, hidden}, "k": {kvHeads * headDim, hidden}, "v": {kvHeads * headDim, hidden}, "o": {hidden, heads * headDim},
		"gate": {mlp, hidden}, "up": {mlp, hidden}, "down": {hidden, mlp}, "norm": {hidden},
	}
}

// fsdp cuts every tensor along its first dimension.
func fsdp(rank, ranks int) layout {
	l := layout{weights.Fuse("embedding", transport.BF16, 0, weights.Split("embedding", []int64{vocabulary, hidden}, 0, rank, ranks))}
	for layer := range layers {
		for name, shape := range layerShapes() {
			name = fmt.Sprint(layer, ".", name)
			l = append(l, weights.Fuse(name, transport.BF16, 0, weights.Split(name, shape, 0, rank, ranks)))
		}
	}
	return l
}

// tp is an inference engine's layout, for some of the layers.
func tp(rank, ranks int, ofLayers ...int) layout {
	embedding := weights.Fuse("embedding", transport.BF16, 0, weights.Split("embedding", []int64{vocabulary, hidden}, 0, rank, ranks))
	embedding.Shape[0] += 3 // The vocabulary is padded.
	l := layout{embedding}
	if ofLayers == nil {
		ofLayers = []int{0, 1}
	}
	for _, layer := range ofLayers {
		split := func(name string, dim, index, count int) weights.Shard {
			return weights.Split(fmt.Sprint(layer, ".", name), layerShapes()[name], dim, index, count)
		}
		fuse := func(name string, shards ...weights.Shard) weights.Tensor {
			return weights.Fuse(fmt.Sprint(layer, ".", name), transport.BF16, 0, shards...)
		}
		groups := min(ranks, kvHeads)
		l = append(l,
			fuse("qkv", split("q", 0, rank, ranks), split("k", 0, rank*groups/ranks, groups), split("v", 0, rank*groups/ranks, groups)),
			fuse("o", split("o", 1, rank, ranks)),
			fuse("gate_up", split("gate", 0, rank, ranks), split("up", 0, rank, ranks)),
			fuse("down", split("down", 1, rank, ranks)),
			weights.Tensor{Name: fmt.Sprint(layer, ".norm"), DType: transport.BF16, Shape: []int64{hidden}},
		)
	}
	return l
}
