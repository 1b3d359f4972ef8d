package head

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/internal/timing"
)

// paceElections doubles the time that this head allows an election, for as long as votes take more than half of it.
// Each may wait for a handshake, and for writes on both heads. Where those are slow, raft would give up every election just before it is won.
//
// Only answers count, so an outage of any length slows nothing. How soon a silent leader is missed stays as it is.
func (r *replica) paceElections(ctx context.Context, limits timing.Timing) {
	for allowed := limits.Election; timing.Pause(ctx, limits.Election/2); {
		slowest := r.votes.takeSlowest()
		if leader, _ := r.raft.LeaderWithID(); leader != "" {
			allowed = limits.Election
		} else if slowest > allowed/2 {
			allowed = min(2*allowed, limits.Link)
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

type votingTransport interface {
	raft.Transport
	raft.WithPreVote
}

// timedVotes is a transport that knows how long other heads have taken to answer requests for their votes.
type timedVotes struct {
	votingTransport
	mu      sync.Mutex
	slowest time.Duration
}

func (t *timedVotes) RequestPreVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestPreVoteRequest, answer *raft.RequestPreVoteResponse) error {
	return t.measure(func() error { return t.votingTransport.RequestPreVote(id, to, request, answer) })
}

func (t *timedVotes) RequestVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestVoteRequest, answer *raft.RequestVoteResponse) error {
	return t.measure(func() error { return t.votingTransport.RequestVote(id, to, request, answer) })
}

func (t *timedVotes) measure(ask func() error) error {
	start := time.Now()
	if err := ask(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slowest = max(t.slowest, time.Since(start))
	return nil
}

// takeSlowest covers the answers since it was last called.
func (t *timedVotes) takeSlowest() (slowest time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slowest, t.slowest = t.slowest, 0
	return slowest
}
