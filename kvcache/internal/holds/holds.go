// Package holds keeps a cache's transfers from writing blocks that another reads or writes.
package holds

// A Hold is one transfer's claim on some blocks in some layers.
type Hold struct {
	Blocks []uint32
	Whole  bool // Every block, in place of Blocks.
	// FirstLayer is the first layer, and EndLayer is the one after the last.
	FirstLayer, EndLayer int
	// Fills marks a writer, which needs its blocks alone. Readers share, as requests share a prefix.
	Fills bool
}

func (h *Hold) excludes(other *Hold) bool {
	return (h.Fills || other.Fills) && h.FirstLayer < other.EndLayer && other.FirstLayer < h.EndLayer
}

// A Table has the holds on one cache. It is not safe for concurrent use.
type Table struct {
	holds  map[*Hold]struct{}
	counts []int32 // For each block, the holds that list it.
	marked []bool  // The blocks of the hold that is being checked.
	listed int     // Blocks whose count is above zero.
	whole  int
}

// New returns the table of a cache with so many blocks.
func New(blocks int) *Table {
	return &Table{holds: map[*Hold]struct{}{}, counts: make([]int32, blocks), marked: make([]bool, blocks)}
}

// Held returns how many blocks are held, in any layer.
func (t *Table) Held() int {
	if t.whole > 0 {
		return len(t.counts)
	}
	return t.listed
}

// Take takes all of a hold, or none of it and returns a block that is in the way.
func (t *Table) Take(h *Hold) (block int, taken bool) {
	if block, found := t.conflict(h); found {
		return block, false
	}
	t.holds[h] = struct{}{}
	if h.Whole {
		t.whole++
	}
	for _, block := range h.Blocks {
		if t.counts[block]++; t.counts[block] == 1 {
			t.listed++
		}
	}
	return 0, true
}

// Release gives back a hold that was taken.
func (t *Table) Release(h *Hold) {
	delete(t.holds, h)
	if h.Whole {
		t.whole--
	}
	for _, block := range h.Blocks {
		if t.counts[block]--; t.counts[block] == 0 {
			t.listed--
		}
	}
}

// Touching returns the holds that have any of the blocks.
func (t *Table) Touching(blocks []uint32) map[*Hold]bool {
	t.mark(blocks)
	defer t.unmark(blocks)
	touching, h := map[*Hold]bool{}, &Hold{Blocks: blocks}
	for other := range t.holds {
		if _, found := t.shared(h, other); found {
			touching[other] = true
		}
	}
	return touching
}

func (t *Table) conflict(h *Hold) (block int, found bool) {
	repeated, held := t.mark(h.Blocks)
	defer t.unmark(h.Blocks)
	if repeated >= 0 && h.Fills {
		return repeated, true
	}
	if !held && !h.Whole && t.whole == 0 {
		return 0, false // As for most requests, so their cost does not grow with the load.
	}
	for other := range t.holds {
		if h.excludes(other) {
			if block, found := t.shared(h, other); found {
				return block, true
			}
		}
	}
	return 0, false
}

// mark returns a block that is listed twice, or -1, and whether any is held already.
func (t *Table) mark(blocks []uint32) (repeated int, held bool) {
	repeated = -1
	for _, block := range blocks {
		if t.marked[block] {
			repeated = int(block)
		}
		t.marked[block], held = true, held || t.counts[block] > 0
	}
	return repeated, held
}

func (t *Table) unmark(blocks []uint32) {
	for _, block := range blocks {
		t.marked[block] = false
	}
}

// shared finds a block that another hold has in common with the one that is marked.
func (t *Table) shared(h, other *Hold) (block int, found bool) {
	if other.Whole && len(h.Blocks) > 0 {
		return int(h.Blocks[0]), true
	}
	for _, block := range other.Blocks {
		if h.Whole || t.marked[block] {
			return int(block), true
		}
	}
	return 0, h.Whole && other.Whole
}
