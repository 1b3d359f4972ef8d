package collective

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

const (
	// maxListed is how many of a call's tensors travel by type and size, to show where two calls differ.
	maxListed = 1024
	// maxVotes is how many different calls are counted.
	maxVotes = 4
)

// A call is one use of a group.
type call struct {
	operation       string
	collective      bool
	tensors         []transport.Tensor // All that it touches.
	sends, receives []transport.Message
	cancel          context.CancelFunc
}

// terms returns what ranks must agree on. The root is nil for an operation that has none.
func terms(operation string, root *int32, reduction transport.Reduction, tensors []transport.Tensor) *datapb.GroupCall {
	t := &datapb.GroupCall{Operation: operation, Root: root, Reduction: string(reduction), Tensors: int64(len(tensors))}
	var scratch [32]byte
	for i, tensor := range tensors {
		t.Digest = xxh3.HashSeed(append(binary.LittleEndian.AppendUint64(scratch[:0], uint64(tensor.Size())), tensor.DType...), t.Digest)
		if i < maxListed {
			t.Dtypes, t.Sizes = append(t.Dtypes, string(tensor.DType)), append(t.Sizes, tensor.Size())
		}
	}
	return t
}

func agree(a, b *datapb.GroupCall) bool {
	return a.GetOperation() == b.GetOperation() && a.GetRoot() == b.GetRoot() && a.GetReduction() == b.GetReduction() &&
		a.GetTensors() == b.GetTensors() && a.GetDigest() == b.GetDigest()
}

// tally adds the votes of later ranks to those of earlier ones.
func tally(votes, more []*datapb.GroupVote) []*datapb.GroupVote {
	for _, vote := range more {
		if i := slices.IndexFunc(votes, func(v *datapb.GroupVote) bool { return agree(v.Call, vote.Call) }); i >= 0 {
			votes[i].Ranks += vote.Ranks
		} else if len(votes) < maxVotes {
			votes = append(votes, vote)
		}
	}
	return votes
}

// dissent blames the call that the fewest ranks made, and of several such the later rank's.
func (g *group) dissent(votes []*datapb.GroupVote) error {
	slices.SortStableFunc(votes, func(a, b *datapb.GroupVote) int { return cmp.Compare(b.Ranks, a.Ranks) })
	most, fewest := votes[0], votes[len(votes)-1]
	return g.blame(int(fewest.FirstRank), fmt.Errorf("%w: %s called %s, but %s called %s", transport.ErrDisagree,
		voters(fewest), contrast(fewest.Call, most.Call), voters(most), contrast(most.Call, fewest.Call)))
}

func voters(vote *datapb.GroupVote) string {
	if vote.Ranks == 1 {
		return fmt.Sprintf("rank %d", vote.FirstRank)
	}
	return fmt.Sprintf("rank %d and %d more", vote.FirstRank, vote.Ranks-1)
}

// contrast describes a call, such as "all-reduce (sum) with 1024 × F32".
func contrast(c, other *datapb.GroupCall) string {
	text := c.Operation
	switch {
	case c.Root != nil && c.Reduction != "":
		text += fmt.Sprintf(" (%s, root %d)", c.Reduction, *c.Root)
	case c.Root != nil:
		text += fmt.Sprintf(" (root %d)", *c.Root)
	case c.Reduction != "":
		text += fmt.Sprintf(" (%s)", c.Reduction)
	case c.Operation == barrier:
		return text
	}
	return text + " with " + contrastTensors(c, other)
}

// contrastTensors describes a call's tensors, with the first in which another call differs.
func contrastTensors(c, other *datapb.GroupCall) string {
	describe := func(i int) string {
		return fmt.Sprintf("%d × %s", c.Sizes[i]*8/int64(max(1, transport.DType(c.Dtypes[i]).Bits())), c.Dtypes[i])
	}
	if c.Tensors == 1 {
		return describe(0)
	}
	for i := range min(len(c.Sizes), len(other.Sizes)) {
		if c.Sizes[i] != other.Sizes[i] || c.Dtypes[i] != other.Dtypes[i] {
			return fmt.Sprintf("%d tensors, of which tensor %d is %s", c.Tensors, i, describe(i))
		}
	}
	if c.Tensors == other.Tensors && c.Digest != other.Digest {
		return fmt.Sprintf("%d tensors, which differ beyond the first %d", c.Tensors, maxListed)
	}
	return fmt.Sprintf("%d tensors", c.Tensors)
}
