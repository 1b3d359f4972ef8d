package plan

import (
	"slices"
	"testing"
)

func TestEveryHeadComesFromOneSourceAndReplicasShareTheLoad(t *testing.T) {
	for heads := 1; heads <= 12; heads++ {
		var sizes []int
		for size := 1; size <= 24; size++ {
			if (Shard{Heads: heads, Size: size}).Check() == nil {
				sizes = append(sizes, size)
			}
		}
		for _, from := range sizes {
			for _, to := range sizes {
				checkRanks(t, heads, from, to)
			}
		}
	}
}

func checkRanks(t *testing.T, heads, from, to int) {
	has := func(size, rank, head int) bool {
		first := rank * heads / size
		return head >= first && head < first+max(1, heads/size)
	}
	readers := make([][]int, from)
	for rank := range to {
		sources := Shard{heads, to, rank}.Sources(from)
		used := map[int]bool{}
		for head := range heads {
			holders := slices.DeleteFunc(slices.Clone(sources), func(source int) bool { return !has(from, source, head) })
			if !has(to, rank, head) {
				continue
			}
			if len(holders) != 1 {
				t.Fatalf("%d heads, TP %d to %d: rank %d reads head %d from %v", heads, from, to, rank, head, holders)
			}
			used[holders[0]] = true
		}
		if len(used) != len(sources) {
			t.Fatalf("%d heads, TP %d to %d: rank %d needs only some of %v", heads, from, to, rank, sources)
		}
		for _, source := range sources {
			readers[source] = append(readers[source], rank)
		}
	}
	for rank, want := range readers {
		if got := (Shard{heads, from, rank}).Destinations(to); !slices.Equal(got, want) {
			t.Fatalf("%d heads, TP %d to %d: rank %d sends to %v, but is read by %v", heads, from, to, rank, got, want)
		}
		for other := range readers {
			if rank*heads/from == other*heads/from && len(want) > len(readers[other])+1 {
				t.Fatalf("%d heads, TP %d to %d: replicas are read unevenly: %v", heads, from, to, readers)
			}
		}
	}
}
