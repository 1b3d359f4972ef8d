package actors

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// nodeID is where the root of a node's tree is found. It has the name, so that simulated nodes can share a link.
func nodeID(name string) string { return "node:" + name }

// leaderTree is a contract.Leader, and what its actors share.
type leaderTree struct {
	config contract.LeaderConfig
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
func StartLeader(system *link.System, config contract.LeaderConfig) (contract.Leader, error) {
	if config.Planned == nil {
		config.Planned = func(time.Duration) {}
	}
	l := &leaderTree{config: config, system: system, root: system.NewLocalPID(contract.LeaderID)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	root := &leaderActor{leaderTree: l, groups: map[string]*actor.PID{}, jobs: map[string]*actor.PID{}}
	if _, err := system.Root.SpawnNamed(actor.PropsFromProducer(func() actor.Actor { return root }), contract.LeaderID); err != nil {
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

func (l *leaderTree) Renew(session string, ttl time.Duration) {
	l.system.Root.Send(l.root, renewal{session, time.Now().Add(ttl)})
}

func (l *leaderTree) Stop() {
	l.cancel()
	l.system.StopActor(l.root)
	l.config.Ledger.Subscribe(nil)
	l.running.Wait()
}

// commit proposes an entry, and reports whether it took effect. An actor need
// not retry: either the state has changed, and it will be told, or the term is over.
func (l *leaderTree) commit(entry *pb.Entry) bool { return l.commitAll(entry)[0] }

// commitAll is commit for each of some entries, at about the cost of one.
func (l *leaderTree) commitAll(entries ...*pb.Entry) []bool {
	done := make([]bool, len(entries))
	for i, err := range l.config.Commit(entries...) {
		if done[i] = err == nil; !done[i] && !errors.Is(err, ledger.ErrStale) && !errors.Is(err, ledger.ErrRemoved) && l.ctx.Err() == nil {
			l.config.Log.Warn("an entry was not committed", zap.Error(err))
		}
	}
	return done
}

func (l *leaderTree) fence(s *ledger.State) *pb.Fence {
	return &pb.Fence{Cluster: s.Cluster, Term: l.config.Term, Index: s.Index}
}

// linkTo returns the link on which a node last registered, or nil. It may have broken since.
func (l *leaderTree) linkTo(node string) *link.Link {
	found, _ := l.links.Load(node)
	to, _ := found.(*link.Link)
	return to
}

// release tells a node to give up a bundle. One that is not linked is told when it registers.
func (l *leaderTree) release(ctx actor.Context, freed ledger.Freed) {
	if to := l.linkTo(freed.Node); to != nil {
		release := &pb.BundleRelease{Id: freed.ID}
		l.config.Ledger.View(func(s *ledger.State) { release.Fence = l.fence(s) })
		ctx.Request(to.PID(nodeID(freed.Node)), release)
	}
}

func (l *leaderTree) locate(query *pb.Locate) (sighting *pb.Sighting) {
	l.config.Ledger.View(func(s *ledger.State) { sighting = s.Locate(query.Asker, query.Peer) })
	return sighting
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
