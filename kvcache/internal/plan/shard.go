package plan

import "fmt"

// MaxRanks is the largest tensor-parallel size.
const MaxRanks = 1 << 16

// A Shard is one rank's part of a model's KV heads. With more ranks than heads,
// neighbouring ranks are replicas of one head.
type Shard struct {
	Heads      int // Of the whole model.
	Size, Rank int
}

// Check says why there can be no such rank.
func (s Shard) Check() error {
	switch {
	case s.Heads <= 0:
		return fmt.Errorf("a model cannot have %d KV heads", s.Heads)
	case s.Size <= 0 || s.Size > MaxRanks:
		return fmt.Errorf("a TP size of %d is not within 1 to %d", s.Size, MaxRanks)
	case s.Rank < 0 || s.Rank >= s.Size:
		return fmt.Errorf("TP %d has no rank %d", s.Size, s.Rank)
	case s.Heads%s.Size != 0 && s.Size%s.Heads != 0:
		return fmt.Errorf("%d KV heads cannot be split at TP %d: one must divide the other, and Heads counts those of the whole model", s.Heads, s.Size)
	}
	return nil
}

// Count returns how many heads the rank has.
func (s Shard) Count() int { return max(1, s.Heads/s.Size) }

// First returns the first head that the rank has.
func (s Shard) First() int { return s.Rank / s.replicas() * s.Count() }

func (s Shard) replicas() int { return max(1, s.Size/s.Heads) }

// Shared returns the heads that both ranks have.
func (s Shard) Shared(other Shard) (first, count int) {
	first = max(s.First(), other.First())
	return first, max(0, min(s.First()+s.Count(), other.First()+other.Count())-first)
}

// Sources returns the ranks, of an instance of a size, that this rank reads
// from. Each of its heads is in exactly one of them.
func (s Shard) Sources(size int) []int {
	return s.across(size, func(source Shard) bool { return reads(s, source) })
}

// Destinations returns the ranks, of an instance of a size, that read from this rank.
func (s Shard) Destinations(size int) []int {
	return s.across(size, func(destination Shard) bool { return reads(destination, s) })
}

// across lists the ranks that share a head with this one, and that pass the test.
func (s Shard) across(size int, test func(Shard) bool) (ranks []int) {
	other := Shard{Heads: s.Heads, Size: size}
	for other.Rank = s.First() / other.Count() * other.replicas(); other.Rank < size && other.First() < s.First()+s.Count(); other.Rank++ {
		if test(other) {
			ranks = append(ranks, other.Rank)
		}
	}
	return ranks
}

// reads spreads the replicas of a head at the destination evenly over those at the source.
func reads(destination, source Shard) bool {
	return source.Rank%source.replicas() == destination.Rank%destination.replicas()*source.replicas()/destination.replicas()
}
