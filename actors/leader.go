package actors

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/cluster"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

// leaderID is where the root of a leader's tree is found.
const leaderID = "leader"

// nodeID is where that of a node is. It has the name, so that simulated nodes can share a link.
func nodeID(name string) string { return "node:" + name }

// LeaderConfig is what the leader's actors need of their head.
type LeaderConfig struct {
	Ledger *ledger.Ledger
	// Commit returns once each entry has been stored and applied, in order, or refused.
	Commit func(entries ...*pb.Entry) []error
	Term   uint64
	// Heads returns the addresses of the heads, which may change during a term.
	Heads   func() []string
	Members cluster.Membership
	// Refuses reports whether the machine at address says that nothing listens there.
	Refuses func(ctx context.Context, address string) bool
	// Planned, if set, is told how long each placement or long search took. Several goroutines call it.
	Planned func(time.Duration)
	Timing  timing.Timing
	Log     *zap.Logger
}

// Leader is the actor tree of a head, for one term.
type Leader struct {
	config LeaderConfig
	system *link.System
	root   *actor.PID
	// links holds the *link.Link of each registered node, by name. The roster writes it.
	links sync.Map
	// queries holds each query for telemetry that awaits its answer.
	queries sync.Map
	// earmarks is written by the scheduler.
	earmarks atomic.Pointer[placement.Earmarks]

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Messages within the head.
type (
	// tick comes every Timing.Probe.
	tick struct{}
	// step makes an actor look at the ledger.
	step struct{}
	// changed tells an actor that the ledger has changed in a way that concerns it, or that
	// a node has a new link, on which it must have the group's orders again.
	changed struct{ relinked bool }
)

// StartLeader builds the tree from the ledger, which must hold all that was committed in earlier terms.
func StartLeader(system *link.System, config LeaderConfig) (*Leader, error) {
	if config.Planned == nil {
		config.Planned = func(time.Duration) {}
	}
	l := &Leader{config: config, system: system, root: system.NewLocalPID(leaderID)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	root := &leaderActor{Leader: l, groups: map[string]*actor.PID{}, jobs: map[string]*actor.PID{}}
	if _, err := system.Root.SpawnNamed(actor.PropsFromProducer(func() actor.Actor { return root }), leaderID); err != nil {
		l.cancel()
		return nil, err
	}
	l.running.Go(func() {
		ticker := time.NewTicker(config.Timing.Probe)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				system.Root.Send(l.root, tick{})
			case <-l.ctx.Done():
				return
			}
		}
	})
	return l, nil
}

// Renew lets a client's session run for ttl from now.
func (l *Leader) Renew(session string, ttl time.Duration) {
	l.system.Root.Send(l.root, renewal{session, time.Now().Add(ttl)})
}

// Stop ends the tree. Nodes see it end, keep their workers, and look for the next leader.
func (l *Leader) Stop() {
	l.cancel()
	l.system.StopActor(l.root)
	l.config.Ledger.Subscribe(nil)
	l.running.Wait()
}

// commit proposes an entry, and reports whether it took effect. An actor need
// not retry: either the state has changed, and it will be told, or the term is over.
func (l *Leader) commit(entry *pb.Entry) bool { return l.commitAll(entry)[0] }

// commitAll is commit for each of some entries, at about the cost of one.
func (l *Leader) commitAll(entries ...*pb.Entry) []bool {
	done := make([]bool, len(entries))
	for i, err := range l.config.Commit(entries...) {
		if done[i] = err == nil; !done[i] && !errors.Is(err, ledger.ErrStale) && !errors.Is(err, ledger.ErrRemoved) && l.ctx.Err() == nil {
			l.config.Log.Warn("an entry was not committed", zap.Error(err))
		}
	}
	return done
}

func (l *Leader) fence(s *ledger.State) *pb.Fence {
	return &pb.Fence{Cluster: s.Cluster, Term: l.config.Term, Index: s.Index}
}

// linkTo returns the link on which a node last registered, or nil. It may have broken since.
func (l *Leader) linkTo(node string) *link.Link {
	found, _ := l.links.Load(node)
	to, _ := found.(*link.Link)
	return to
}

// release tells a node to give up a bundle. One that is not linked is told when it registers.
func (l *Leader) release(ctx actor.Context, freed ledger.Freed) {
	if to := l.linkTo(freed.Node); to != nil {
		release := &pb.BundleRelease{Id: freed.ID}
		l.config.Ledger.View(func(s *ledger.State) { release.Fence = l.fence(s) })
		ctx.Request(to.PID(nodeID(freed.Node)), release)
	}
}

func spawn(ctx actor.Context, name string, produce actor.Producer) *actor.PID {
	return ctx.SpawnPrefix(actor.PropsFromProducer(produce), name)
}

// stepper folds a burst of messages into one step, taken when they have all been read.
type stepper struct{ due bool }

func (s *stepper) stepSoon(ctx actor.Context) {
	if !s.due {
		s.due = true
		ctx.Send(ctx.Self(), step{})
	}
}
