package plan

import (
	"math/rand/v2"
	"testing"
)

func TestOverlapAgreesWithMarkingEveryByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	grid := func() *Grid {
		for {
			g := &Grid{
				Layers: 1, KV: 1, Blocks: 1 + random.IntN(4), Heads: 1 + random.IntN(3), Tokens: 1 + random.IntN(3), Row: 1 + random.Int64N(2),
				Strides: Strides{Block: 8 * random.Int64N(8), Head: 2 * random.Int64N(12), Token: random.Int64N(12)},
			}
			if g.Check() == nil {
				return g
			}
		}
	}
	interleaved := 0
	for range 5000 {
		tensors := []Placed{{grid(), random.Int64N(40)}, {grid(), random.Int64N(40)}}
		if random.IntN(2) == 0 {
			tensors[1].Grid = tensors[0].Grid
		}
		owner, want := map[int64]int{}, false
		for i, tensor := range tensors {
			g := tensor.Grid
			for n := range int64(g.Blocks*g.Heads*g.Tokens) * g.Row {
				row := int(n / g.Row)
				at := tensor.Address + n%g.Row + int64(row%g.Tokens)*g.Strides.Token +
					int64(row/g.Tokens%g.Heads)*g.Strides.Head + int64(row/g.Tokens/g.Heads)*g.Strides.Block
				last, taken := owner[at]
				if taken && last == i {
					t.Fatalf("%+v passes its check, but overlaps itself", *g)
				}
				owner[at], want = i, want || taken
			}
		}
		if _, _, got := Overlap(tensors); got != want {
			t.Fatalf("got %t for %+v at %d and %+v at %d", got, *tensors[0].Grid, tensors[0].Address, *tensors[1].Grid, tensors[1].Address)
		}
		a, b := tensors[0], tensors[1]
		if !want && max(a.Address, b.Address) < min(a.Address+a.Grid.Extent(), b.Address+b.Grid.Extent()) {
			interleaved++
		}
	}
	if interleaved < 100 {
		t.Errorf("only %d pairs interleaved", interleaved)
	}
}
