package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/transport"
)

// side returns a dense side, with its axes in an order: L, 2 for K and V, B, H, and N for tokens.
func side(g Grid, order string, blocks []uint32) Side {
	size := g.Row
	strides := map[byte]*int64{'L': &g.Strides.Layer, '2': &g.Strides.KV, 'B': &g.Strides.Block, 'H': &g.Strides.Head, 'N': &g.Strides.Token}
	counts := map[byte]int{'L': g.Layers, '2': g.KV, 'B': g.Blocks, 'H': g.Heads, 'N': g.Tokens}
	for _, axis := range slices.Backward([]byte(order)) {
		*strides[axis], size = size, size*int64(counts[axis])
	}
	s := Side{Grid: g, Blocks: blocks, BlockTokens: g.Tokens}
	for i := range g.Tensors() {
		s.Tensors = append(s.Tensors, Place{Region: transport.Region(i + 1)})
	}
	return s
}

func scattered(blocks, of int) (list []uint32) {
	for _, block := range rand.Perm(of)[:blocks] {
		list = append(list, uint32(block))
	}
	return list
}

func TestPiecesAreAsLargeAsBothLayoutsAllow(t *testing.T) {
	const row = 8
	g := Grid{Layers: 3, KV: 2, Blocks: 16, Heads: 4, Tokens: 5, Row: row}
	half, long := g, g
	half.Heads, long.Tokens = 2, 10
	apart, together := []uint32{9, 2}, []uint32{6, 7}
	views := side(g, "BHN", apart) // K and V are packed for each block, but were given as two tensors.
	views.Grid.Strides.Block *= 2
	for i := range views.Tensors {
		views.Tensors[i] = Place{transport.Region(1 + i/2), int64(i%2) * 20 * row}
	}
	for name, test := range map[string]struct {
		to, from Side
		rows     int64
	}{
		"one layout":             {side(g, "BHN", apart), side(g, "BHN", apart), 20},
		"neighbours":             {side(g, "BHN", together), side(g, "BHN", together), 40},
		"neighbours on one side": {side(g, "BHN", together), side(g, "BHN", apart), 20},
		"K and V by block":       {side(g, "B2NH", apart), side(g, "B2NH", apart), 40},
		"K and V by token":       {side(g, "BHN2", apart), side(g, "BHN2", apart), 40},
		"K and V as views":       {views, side(g, "B2HN", apart), 40},
		"all layers by block":    {side(g, "BLHN2", apart), side(g, "BLHN2", apart), 120},
		"layers within heads":    {side(half, "BHLN2", apart), side(g, "BHLN2", apart), 60},
		"heads outside blocks":   {side(g, "HBN2", together), side(g, "HBN2", together), 20},
		"half of the heads":      {side(half, "BHN", apart), side(g, "BHN", apart), 10},
		"half, token-major":      {side(half, "BNH", apart), side(g, "BNH", apart), 2},
		"transposed":             {side(g, "BHN", apart), side(g, "BNH", apart), 1},
		"longer blocks":          {side(long, "BHN", apart), side(g, "BHN", apart), 5},
		"longer, token-major":    {side(long, "BNH", apart), side(g, "BNH", together), 40},
	} {
		walk, chunk := NewWalk(Copy{To: test.to, From: test.from, Heads: test.to.Grid.Heads, Tokens: 10}), &Chunk{}
		walk.Add(0, 2)
		walk.Add(2, 1)
		walk.Fill(chunk)
		lengths := map[int64]bool{}
		for _, piece := range chunk.Pieces {
			lengths[piece.Length/row] = true
		}
		if got := slices.Sorted(maps.Keys(lengths)); !slices.Equal(got, []int64{test.rows}) || chunk.Bytes != int64(3*2*10*row*test.to.Grid.Heads) {
			t.Errorf("%s: %d bytes in pieces of %v rows; want %d rows each", name, chunk.Bytes, got, test.rows)
		}
	}
}

// A block of this transposition has more pieces than a chunk takes.
func TestAWalkGoesOnWhereAFullChunkStoppedIt(t *testing.T) {
	const heads, tokens = 3, 7001
	g := Grid{Layers: 1, KV: 2, Blocks: 2, Heads: heads, Tokens: tokens, Row: 1}
	walk := NewWalk(Copy{To: side(g, "2BHN", []uint32{1, 0}), From: side(g, "2BNH", nil), Heads: heads, Tokens: 2 * tokens})
	walk.Add(0, 1)
	from := slices.Repeat([]int64{-1}, 4*heads*tokens)
	var chunk Chunk
	for !walk.Idle() {
		chunk.Reset()
		if walk.Fill(&chunk); len(chunk.Pieces) > ChunkPieces {
			t.Fatalf("a chunk has %d pieces", len(chunk.Pieces))
		}
		for _, piece := range chunk.Pieces {
			for i := range piece.Length {
				if from[piece.LocalOffset+i] >= 0 {
					t.Fatalf("byte %d moves twice", piece.LocalOffset+i)
				}
				from[piece.LocalOffset+i] = piece.RemoteOffset + i
			}
		}
	}
	for to, got := range from {
		block, head, token := to/(heads*tokens)^1, to/tokens%heads, to%tokens
		if want := int64(block*heads*tokens + token*heads + head); got != want {
			t.Fatalf("byte %d comes from %d; want %d", to, got, want)
		}
	}
}

// llama70B is a request of 4,096 tokens, to a rank that has one head.
func llama70B(order string, sourceHeads int) Copy {
	to := Grid{Layers: 80, KV: 2, Blocks: 2048, Heads: 1, Tokens: 16, Row: 256}
	from := to
	from.Heads = sourceHeads
	return Copy{To: side(to, order, scattered(256, to.Blocks)), From: side(from, order, scattered(256, to.Blocks)), Heads: 1, Tokens: 4096}
}

func walkAll(walk *Walk, chunk *Chunk) (pieces int, largest int64) {
	for walk.Add(0, 80); !walk.Idle(); pieces += len(chunk.Pieces) {
		chunk.Reset()
		walk.Fill(chunk)
		largest = max(largest, chunk.Bytes)
	}
	return pieces, largest
}

func TestWalksFillBoundedChunksAndAllocateNothing(t *testing.T) {
	for _, c := range []Copy{llama70B("BHN", 1), llama70B("BNH", 2)} {
		walk, chunk := NewWalk(c), &Chunk{}
		if _, largest := walkAll(walk, chunk); largest > ChunkBytes || largest < ChunkPieces*256 {
			t.Errorf("the largest chunk has %d bytes", largest)
		}
		// The count is the whole process's, and the mean is rounded down, so several runs leave out the runtime's own.
		if allocations := testing.AllocsPerRun(4, func() { walkAll(walk, chunk) }); allocations > 0 {
			t.Errorf("%v allocations", allocations)
		}
	}
}

func BenchmarkWalk(b *testing.B) {
	for name, c := range map[string]Copy{"equal": llama70B("BHN", 1), "token-major-resharded": llama70B("BNH", 2)} {
		b.Run(name, func(b *testing.B) {
			chunk, pieces := &Chunk{}, 0
			for b.Loop() {
				n, _ := walkAll(NewWalk(c), chunk)
				pieces += n
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(pieces), "ns/piece")
		})
	}
}

func TestBlocksAreReadInTheSourcesOrderButForAPartOfOne(t *testing.T) {
	given := Copy{To: Side{Blocks: []uint32{1, 2, 3, 4}, BlockTokens: 16}, From: Side{Blocks: []uint32{9, 5, 7, 0}, BlockTokens: 16}, Tokens: 50}
	sorted := NewWalk(given).copy
	if got := fmt.Sprint(sorted.From.Blocks, sorted.To.Blocks, given.From.Blocks); got != "[5 7 9 0] [2 3 1 4] [9 5 7 0]" {
		t.Error(got)
	}
}
