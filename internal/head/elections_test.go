package head

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/timing"
)

// slowVotes takes a while to store a term or a vote.
type slowVotes struct {
	raft.StableStore
	write time.Duration
}

func (s slowVotes) Set(key, value []byte) error {
	time.Sleep(s.write)
	return s.StableStore.Set(key, value)
}

func (s slowVotes) SetUint64(key []byte, value uint64) error {
	time.Sleep(s.write)
	return s.StableStore.SetUint64(key, value)
}

// slowWire takes a while to carry a request for a vote. Like a head's, it has no pipeline.
type slowWire struct {
	*raft.InmemTransport
	delay time.Duration
}

func (w slowWire) RequestPreVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestPreVoteRequest, answer *raft.RequestPreVoteResponse) error {
	time.Sleep(w.delay)
	return w.InmemTransport.RequestPreVote(id, to, request, answer)
}

func (slowWire) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// An electorate is three replicas in memory, which cannot reach each other until they are connected.
type electorate struct {
	replicas []*replica
	wires    []*raft.InmemTransport
}

func withElectorate(t *testing.T, write, delay time.Duration, test func(*testing.T, *electorate)) {
	synctest.Test(t, func(t *testing.T) {
		e, limits := &electorate{}, timing.Default()
		var members raft.Configuration
		for i := range 3 {
			members.Servers = append(members.Servers, server(fmt.Sprint(i), "head:1"))
		}
		var pacing sync.WaitGroup
		defer pacing.Wait()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		for _, member := range members.Servers {
			config, store, snapshots := raft.DefaultConfig(), raft.NewInmemStore(), raft.NewInmemSnapshotStore()
			config.LocalID, config.Logger = member.ID, hclog.NewNullLogger()
			config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = limits.Election, limits.Election, limits.Election
			_, wire := raft.NewInmemTransportWithTimeout(member.Address, limits.Link)
			check(t, raft.BootstrapCluster(config, store, store, snapshots, wire, members))
			r := &replica{votes: timedVotes{votingTransport: slowWire{wire, delay}}}
			node, err := raft.NewRaft(config, &machine{ledger: ledger.New()}, store, slowVotes{store, write}, snapshots, &r.votes)
			check(t, err)
			defer func() { check(t, node.Shutdown().Error()) }()
			r.raft = node
			e.replicas, e.wires = append(e.replicas, r), append(e.wires, wire)
			pacing.Go(func() { r.paceElections(ctx, limits) })
		}
		test(t, e)
	})
}

func (e *electorate) connect() {
	for _, from := range e.wires {
		for _, to := range e.wires {
			from.Connect(to.LocalAddr(), to)
		}
	}
}

func (e *electorate) wantUsualPace(t *testing.T) {
	t.Helper()
	for _, r := range e.replicas {
		if got := r.raft.ReloadableConfig().ElectionTimeout; got != timing.Default().Election {
			t.Errorf("an election may take %v", got)
		}
	}
}

func TestSlowHeadsElectALeader(t *testing.T) {
	for name, slow := range map[string]struct{ write, delay time.Duration }{
		"disks": {write: 400 * time.Millisecond}, "handshakes": {delay: 1500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			withElectorate(t, slow.write, slow.delay, func(t *testing.T, e *electorate) {
				e.connect()
				time.Sleep(2 * time.Minute)
				if !slices.ContainsFunc(e.replicas, func(r *replica) bool { return r.raft.State() == raft.Leader }) {
					t.Fatalf("there is no leader in term %d", e.replicas[0].raft.CurrentTerm())
				}
				e.wantUsualPace(t)
			})
		})
	}
}

func TestOutageDoesNotLengthenElections(t *testing.T) {
	withElectorate(t, 0, 2*time.Second, func(t *testing.T, e *electorate) {
		time.Sleep(time.Minute)
		e.wantUsualPace(t)
	})
}
