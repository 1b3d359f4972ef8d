package collective

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
)

// Every collective starts with a pass up and down one tree, whose shape depends on
// nothing but the group's size. So ranks meet there whatever they have called, and
// rank 0 sees whether they agree. A small call's tensors ride along, and it is then done.

// radix is the tree's: a rank's parent is that rank with its lowest digit cleared.
const radix = 4

// span returns how many ranks, from this one on, a subtree has room for. The rank must not be 0.
func span(rank int) int {
	width := 1
	for rank%(width*radix) == 0 {
		width *= radix
	}
	return width
}

func parentOf(rank int) int { return rank - rank%(span(rank)*radix) }

// childrenOf returns them in order of rank.
func childrenOf(rank, size int) (children []int) {
	end := size
	if rank > 0 {
		end = min(size, rank+span(rank))
	}
	for child := rank + 1; child < end; child += span(child) {
		children = append(children, child)
	}
	return children
}

// A load is what rides on a pass through the tree. The zero value is nothing.
type load struct {
	// data is this rank's own.
	data []byte
	// merge adds the data of a child's subtree to that of the ranks before it.
	merge func(data, child []byte) []byte
	// bytes says how much the data of the ranks from first to before end comes to, once merged.
	bytes func(first, end int) int64
	// only, if set, is the one rank that wants the result.
	only *int32
}

// reaches reports whether the result goes down to a subtree, which must not be rank 0's.
func (l load) reaches(rank int) bool {
	return l.merge != nil && (l.only == nil || rank <= int(*l.only) && int(*l.only) < rank+span(rank))
}

// hearInTree does not point at a neighbour that may have called long ago, and itself waits for others.
func (g *group) hearInTree(ctx context.Context, rank int) (*datapb.GroupNotice, error) {
	notice, err := g.hear(ctx, g.neighbour(rank), topicTree)
	if err != nil && errors.Is(err, ctx.Err()) && g.size > 2 && len(childrenOf(rank, g.size)) > 0 {
		err = fmt.Errorf("waiting for rank %d, or a rank that it waits for: %w", rank, ctx.Err())
	}
	return notice, err
}

// meet returns the merged data of all ranks, once they are known to agree.
func (g *group) meet(ctx context.Context, terms *datapb.GroupCall, l load) ([]byte, error) {
	data, votes := l.data, []*datapb.GroupVote{{Call: terms, FirstRank: int32(g.rank), Ranks: 1}}
	children := childrenOf(g.rank, g.size)
	for _, child := range children {
		up, err := g.hearInTree(ctx, child)
		if err != nil {
			return nil, err
		}
		if votes = tally(votes, up.Votes); len(votes) == 1 && l.merge != nil {
			if err := g.checkData(child, up, l.bytes(child, min(g.size, child+span(child)))); err != nil {
				return nil, err
			}
			data = l.merge(data, up.Data)
		}
	}

	if g.rank > 0 {
		parent := parentOf(g.rank)
		if err := g.tell(ctx, g.neighbour(parent), topicTree, &datapb.GroupNotice{Votes: votes, Data: data}); err != nil {
			return nil, err
		}
		down, err := g.hearInTree(ctx, parent)
		if err == nil && l.reaches(g.rank) {
			err = g.checkData(parent, down, l.bytes(0, g.size))
		}
		if err != nil {
			return nil, err
		}
		data = down.Data
	} else if len(votes) > 1 {
		return nil, g.dissent(votes)
	}

	for i := len(children) - 1; i >= 0; i-- { // The deepest subtrees first.
		child, down := children[i], new(datapb.GroupNotice)
		if l.reaches(child) {
			down.Data = data
		}
		if err := g.tell(ctx, g.neighbour(child), topicTree, down); err != nil {
			return nil, err
		}
	}
	return data, nil
}
