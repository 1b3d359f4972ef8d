package head

import (
	"context"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/internal/timing"
)

// paceElections doubles the time that this head allows an election, for as long as they keep failing.
// A vote waits for up to six writes to disks, one after another, so on slow ones raft would give each up just before it is won.
//
// It counts terms, which begin only when a majority has answered. So an outage of any length
// slows nothing, and nor does a single split vote. How soon a silent leader is missed stays as it is.
func (r *replica) paceElections(ctx context.Context, limits timing.Timing) {
	allowed, failed := limits.Election, false
	for term := r.raft.CurrentTerm(); pause(ctx, limits.Election/2); {
		before := term
		term = r.raft.CurrentTerm()
		switch leader, _ := r.raft.LeaderWithID(); {
		case leader != "":
			allowed, failed = limits.Election, false
		case term == before:
		case failed:
			allowed = min(2*allowed, limits.Link)
		default:
			failed = true
		}
		r.tune(func(settings *raft.ReloadableConfig) { settings.ElectionTimeout = allowed })
	}
}

// tune changes some of raft's settings, to values that are valid.
func (r *replica) tune(edit func(*raft.ReloadableConfig)) {
	r.tuning.Lock()
	defer r.tuning.Unlock()
	settings := r.raft.ReloadableConfig()
	edit(&settings)
	_ = r.raft.ReloadConfig(settings)
}
