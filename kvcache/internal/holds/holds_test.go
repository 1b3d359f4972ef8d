package holds

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTableAgreesWithCheckingEveryCell(t *testing.T) {
	const blocks, layers = 8, 3
	random := rand.New(rand.NewPCG(1, 1))
	has := func(h *Hold, block int) bool { return h.Whole || slices.Contains(h.Blocks, uint32(block)) }
	table, standing := New(blocks), []*Hold{}
	for range 5000 {
		h := &Hold{Whole: random.IntN(10) == 0, FirstLayer: random.IntN(layers), Fills: random.IntN(2) == 0}
		h.EndLayer = h.FirstLayer + 1 + random.IntN(layers-h.FirstLayer)
		for n := random.IntN(4); n > 0 && !h.Whole; n-- {
			h.Blocks = append(h.Blocks, random.Uint32N(blocks))
		}
		want := !h.Fills || len(slices.Compact(slices.Sorted(slices.Values(h.Blocks)))) == len(h.Blocks)
		touching, held := table.Touching(h.Blocks), map[int]bool{}
		for _, other := range standing {
			touches := false
			for block := range blocks {
				if has(other, block) {
					held[block], touches = true, touches || slices.Contains(h.Blocks, uint32(block))
				}
				for layer := max(h.FirstLayer, other.FirstLayer); layer < min(h.EndLayer, other.EndLayer); layer++ {
					want = want && (!has(h, block) || !has(other, block) || !h.Fills && !other.Fills)
				}
			}
			if touching[other] != touches {
				t.Fatalf("Touching(%v) is wrong about %+v", h.Blocks, other)
			}
		}
		if table.Held() != len(held) {
			t.Fatalf("%d blocks are held; want %d", table.Held(), len(held))
		}
		if _, taken := table.Take(h); taken != want {
			t.Fatalf("taking %+v: got %t", h, taken)
		} else if taken {
			standing = append(standing, h)
		}
		if len(standing) > random.IntN(8) {
			table.Release(standing[0])
			standing = standing[1:]
		}
	}
}
