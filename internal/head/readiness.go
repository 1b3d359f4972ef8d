package head

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// readiness tells whether a head knows a leader, and has caught up with it.
type readiness struct {
	*head
	// goal is how far the leader had got when this head first found it. Raft does not tell a follower how far behind it is.
	goal atomic.Pointer[goal]
	// asking keeps strangers from multiplying the calls to the leader.
	asking atomic.Bool
}

type goal struct{ term, index uint64 }

var errBehind = errors.New("it has not caught up with the leader")

func (c *readiness) check(ctx context.Context) error {
	r := c.replica.Load()
	if r == nil {
		return errors.New("its ledger is not open")
	}
	leader, id := r.raft.LeaderWithID()
	switch {
	case c.term.Load() != nil:
		return nil
	case leader == "" || string(id) == r.id:
		c.goal.Store(nil)
		return errors.New("it knows no leader")
	case !slices.ContainsFunc(r.members(), func(member raft.Server) bool { return r.isSelf(member) && votes(member) }):
		return errors.New("it has no vote")
	}
	term := r.raft.CurrentTerm()
	if known := c.goal.Load(); (known == nil || known.term != term) && c.asking.CompareAndSwap(false, true) {
		defer c.asking.Store(false)
		if answer := c.survey(ctx, []string{addressOf(leader)})[addressOf(leader)]; answer.err == nil {
			c.goal.Store(&goal{term, answer.Index})
		}
	}
	if known := c.goal.Load(); known == nil || known.term != term || c.index() < known.index {
		return errBehind
	}
	return nil
}
