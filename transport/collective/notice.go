package collective

import (
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// breach is the error of a peer that has said what no rank of this release would.
func breach(format string, args ...any) error {
	return fmt.Errorf("%w: it broke the protocol with %s", transport.ErrPeerLost, fmt.Sprintf(format, args...))
}

// checkNotice refuses what is wrong whatever call the notice is for.
func (g *group) checkNotice(n *datapb.GroupNotice) error {
	ranks := []int32{n.Failure.GetRank(), n.Leave.GetRank(), n.Probe.GetOrigin()}
	for _, vote := range n.Votes {
		if c := vote.Call; c == nil || len(c.Sizes) != len(c.Dtypes) || int64(len(c.Sizes)) != min(c.Tensors, maxListed) {
			return breach("a malformed call")
		}
		ranks = append(ranks, vote.FirstRank)
	}
	// While a group forms, a process with a rank beyond its size may be blamed.
	for i, rank := range ranks {
		if rank < 0 || int(rank) >= g.size && i > 0 {
			return breach("rank %d", rank)
		}
	}
	if about := topic(n.Topic); about >= topics || about == topicSend && len(n.Votes) != 1 {
		return breach("topic %d and %d calls", n.Topic, len(n.Votes))
	}
	return nil
}

// checkData blames a rank whose notice does not have as many bytes as the call that it agreed to.
func (g *group) checkData(rank int, n *datapb.GroupNotice, want int64) error {
	if int64(len(n.Data)) != want {
		return g.blame(rank, breach("%d bytes in place of %d", len(n.Data), want))
	}
	return nil
}
