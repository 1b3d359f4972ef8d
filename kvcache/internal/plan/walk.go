package plan

// A Walk yields the pieces of a copy, for the layers that it has been given.
//
// It makes sweeps, each of which goes once through the tokens. A sweep takes in
// several layers, or K with V, only if that lengthens its pieces. Otherwise each
// has a sweep of its own, in which neighbouring blocks merge.
type Walk struct {
	copy Copy
	// axes are what one sweep takes in. The counts of layers and tokens change as it goes.
	axes        [axisCount]loop
	joinsLayers bool
	queue       []run

	// The sweep under way, if tokens are left.
	layer, kv, head int
	left            int64
	to, from        cursor
	pattern         pattern
	index           [axisCount]int // Of the next piece, along the pattern's loops.
}

type run struct{ first, count int }

// A cursor is a sweep's position on one side.
type cursor struct {
	start        Place
	block, token int
}

func (c *cursor) place(s *Side) Place {
	return Place{c.start.Region, c.start.Offset + s.block(c.block)*s.Grid.Strides.Block + int64(c.token)*s.Grid.Strides.Token}
}

func (c *cursor) advance(s *Side, tokens int) {
	if c.token += tokens; c.token == s.BlockTokens {
		c.block, c.token = c.block+1, 0
	}
}

// NewWalk returns a walk that has no layers yet.
func NewWalk(c Copy) *Walk {
	c.sortBlocks()
	if c.PerBlock {
		c.To.Grid.Strides.Token, c.From.Grid.Strides.Token = 0, 0
	}
	to, from := c.To.Grid.Strides, c.From.Grid.Strides
	w := &Walk{copy: c, axes: [axisCount]loop{
		layerAxis: {2, c.To.spacing(1, 0), c.From.spacing(1, 0)},
		kvAxis:    {c.To.Grid.KV, c.To.spacing(0, 1), c.From.spacing(0, 1)},
		headAxis:  {c.Heads, to.Head, from.Head},
		tokenAxis: {min(c.To.Grid.Tokens, c.From.Grid.Tokens), to.Token, from.Token},
	}}
	merged := newPattern(c.To.Grid.Row, w.axes).merged
	w.joinsLayers = merged[layerAxis]
	if !merged[kvAxis] {
		w.axes[kvAxis].count = 1
	}
	if !merged[headAxis] && to.Head > to.Block && from.Head > from.Block {
		w.axes[headAxis].count = 1
	}
	return w
}

// Add queues layers, which count from each side's first.
func (w *Walk) Add(first, count int) {
	switch n := len(w.queue); {
	case w.copy.Tokens == 0:
	case n > 0 && w.queue[n-1].first+w.queue[n-1].count == first:
		w.queue[n-1].count += count
	default:
		w.queue = append(w.queue, run{first, count})
	}
}

// Idle reports whether every piece of the layers so far has been yielded.
func (w *Walk) Idle() bool { return w.left == 0 && len(w.queue) == 0 }

// Fill adds pieces until the chunk is full or the walk is idle.
func (w *Walk) Fill(chunk *Chunk) {
	for !w.Idle() && !chunk.full() {
		if w.left == 0 {
			w.takeLayers()
			w.startSweep()
		}
		if w.sweep(chunk); w.left == 0 && w.nextSweep() {
			w.startSweep()
		}
	}
}

func (w *Walk) takeLayers() {
	next, count := &w.queue[0], 1
	if w.joinsLayers {
		count = next.count
	}
	w.layer, w.axes[layerAxis].count = next.first, count
	if next.first, next.count = next.first+count, next.count-count; next.count == 0 {
		w.queue = w.queue[:copy(w.queue, w.queue[1:])]
	}
	w.axes[tokenAxis].count = 0 // The pattern must be made again.
}

// nextSweep steps to the next sweep of the same layers, if they need another.
func (w *Walk) nextSweep() bool {
	if w.head += w.axes[headAxis].count; w.head < w.copy.Heads {
		return true
	}
	w.head, w.kv = 0, (w.kv+w.axes[kvAxis].count)%w.copy.To.Grid.KV
	return w.kv != 0
}

func (w *Walk) startSweep() {
	w.left = w.copy.Tokens
	w.to = cursor{start: w.copy.To.place(w.layer, w.kv, w.head)}
	w.from = cursor{start: w.copy.From.place(w.layer, w.kv, w.head)}
}

func (w *Walk) sweep(chunk *Chunk) {
	to, from := &w.copy.To, &w.copy.From
	for w.left > 0 && !chunk.full() {
		tokens := int(min(int64(min(to.BlockTokens-w.to.token, from.BlockTokens-w.from.token)), w.left))
		rows := tokens
		if w.copy.PerBlock {
			rows = 1
		}
		if rows != w.axes[tokenAxis].count {
			w.axes[tokenAxis].count = rows
			w.pattern = newPattern(to.Grid.Row, w.axes)
		}
		if w.pattern.depth == 0 && tokens == to.BlockTokens && tokens == from.BlockTokens {
			w.wholeBlocks(chunk)
		} else if w.scatter(chunk, w.to.place(to), w.from.place(from)) {
			w.left -= int64(tokens)
			w.to.advance(to, tokens)
			w.from.advance(from, tokens)
		}
	}
}

// wholeBlocks is the usual case: blocks of one size, and one piece for each.
func (w *Walk) wholeBlocks(chunk *Chunk) {
	to, from := &w.copy.To, &w.copy.From
	pieces := chunk.reserve(int(w.left/int64(to.BlockTokens)), w.to.start.Region, w.from.start.Region, w.pattern.length)
	toStart, toFirst, toStride := w.to.start.Offset, w.to.block, to.Grid.Strides.Block
	fromStart, fromFirst, fromStride := w.from.start.Offset, w.from.block, from.Grid.Strides.Block
	for i := range pieces {
		pieces[i].LocalOffset = toStart + to.block(toFirst+i)*toStride
		pieces[i].RemoteOffset = fromStart + from.block(fromFirst+i)*fromStride
	}
	chunk.commit(len(pieces))
	w.to.block, w.from.block = toFirst+len(pieces), fromFirst+len(pieces)
	w.left -= int64(len(pieces)) * int64(to.BlockTokens)
}

// scatter goes on through the pattern's loops, and reports whether it came to their end.
func (w *Walk) scatter(chunk *Chunk, to, from Place) bool {
	loops := w.pattern.loops[:max(1, w.pattern.depth)]
	for !chunk.full() {
		toOffset, fromOffset := to.Offset, from.Offset
		for i, l := range loops {
			toOffset, fromOffset = toOffset+int64(w.index[i])*l.to, fromOffset+int64(w.index[i])*l.from
		}
		inner := loops[0]
		pieces := chunk.reserve(inner.count-w.index[0], to.Region, from.Region, w.pattern.length)
		for i := range pieces {
			pieces[i].LocalOffset, pieces[i].RemoteOffset = toOffset+int64(i)*inner.to, fromOffset+int64(i)*inner.from
		}
		chunk.commit(len(pieces))
		w.index[0] += len(pieces)
		for i := 0; w.index[i] == loops[i].count; i++ {
			if w.index[i] = 0; i+1 == len(loops) {
				return true
			}
			w.index[i+1]++
		}
	}
	return false
}
