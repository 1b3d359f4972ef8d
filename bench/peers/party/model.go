//go:build linux

package party

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

// A Model is the tensors to move, in bf16.
type Model []Block

// A Block is the tensors that tensor parallelism splits along one dimension, and then fuses.
type Block struct {
	Shapes [][]int64
	Dim    int // It is everywhere if each rank has the whole.
}

const everywhere = -1

// Even returns a model whose tensors have one size, a multiple of 4 KiB.
func Even(tensors int, bytesEach int64) Model {
	return slices.Repeat(Model{{Shapes: [][]int64{{bytesEach / 4096, 2048}}}}, tensors)
}

// Qwen returns Qwen2.5-0.5B, with its vocabulary and its layers divided by a number.
func Qwen(divisor int) Model {
	const vocabulary, layers, hidden, kv, mlp = 151936, 24, 896, 128, 4864
	norm := Block{[][]int64{{hidden}}, everywhere}
	layer := Model{
		{[][]int64{{hidden, hidden}, {kv, hidden}, {kv, hidden}}, 0}, // q, k and v
		{[][]int64{{hidden}, {kv}, {kv}}, 0},                         // Their biases.
		{[][]int64{{hidden, hidden}}, 1},                             // o
		{[][]int64{{mlp, hidden}, {mlp, hidden}}, 0},                 // gate and up
		{[][]int64{{hidden, mlp}}, 1},                                // down
		norm, norm,
	}
	return slices.Concat(Model{{[][]int64{{vocabulary / int64(divisor), hidden}}, 0}, norm}, slices.Repeat(layer, layers/divisor))
}

// A Layout is the part of a model that one rank has.
type Layout struct {
	Rank, Size int
	// Parallel is tensor parallelism. Otherwise every tensor is split along dimension 0.
	Parallel bool
}

// tensors describes what a rank has, without memory.
func (m Model) tensors(l Layout) (tensors []weights.Tensor) {
	for i, block := range m {
		var fused []weights.Shard
		for j, shape := range block.Shapes {
			name := fmt.Sprintf("%03d.%d", i, j)
			switch {
			case !l.Parallel:
				tensors = append(tensors, weights.Fuse(name, transport.BF16, 0, weights.Split(name, shape, 0, l.Rank, l.Size)))
			case block.Dim == everywhere:
				fused = append(fused, weights.Shard{Name: name, Shape: shape})
			default:
				fused = append(fused, weights.Split(name, shape, block.Dim, l.Rank, l.Size))
			}
		}
		if l.Parallel {
			tensors = append(tensors, weights.Fuse(fmt.Sprintf("%03d", i), transport.BF16, 0, fused...))
		}
	}
	return tensors
}

// Sizes returns the bytes of each tensor that a rank has.
func (m Model) Sizes(l Layout) (sizes []int64) {
	for _, t := range m.tensors(l) {
		sizes = append(sizes, sizeOf(t))
	}
	return sizes
}

// Bytes returns the sum of Sizes.
func (m Model) Bytes(l Layout) (total int64) {
	for _, size := range m.Sizes(l) {
		total += size
	}
	return total
}

func sizeOf(t weights.Tensor) int64 {
	size, _ := t.DType.Size(t.Shape...) // No shape here overflows.
	return size
}

// walk calls visit with each row of the tensors, and what a version has there. That depends on the
// tensor's name and the place in it, and every byte of it differs from one version to the next.
func walk(tensors []weights.Tensor, version uint64, visit func(tensor string, have, want []byte)) {
	const period = 65521 // A prime that is more than any row, so that a misplaced row shows.
	noise := make([]byte, period)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
	for i := range noise {
		noise[i] += byte(version)
	}
	noise = slices.Repeat(noise, 2)

	for _, t := range tensors {
		rest := t.Host // Shards are fused along dimension 0, so they follow each other.
		for _, s := range t.Shards {
			stride, width, origin := int64(2), int64(2), int64(crc32.ChecksumIEEE([]byte(s.Name)))
			if len(s.Shape) == 2 {
				stride, width, origin = 2*s.Shape[1], 2*s.Size[1], origin+2*s.Start[1]
			}
			for row := range s.Size[0] {
				visit(s.Name, rest[:width], noise[(origin+(s.Start[0]+row)*stride)%period:][:width])
				rest = rest[width:]
			}
		}
	}
}
