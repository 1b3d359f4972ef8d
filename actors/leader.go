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
	// Commit returns once entry has been stored and applied, or refused.
	Commit func(entry *pb.Entry) error
	Term   uint64
	// Heads returns the addresses of the heads, which may change during a term.
	Heads   func() []string
	Members cluster.Membership
	// Refuses reports whether the machine at address says that nothing listens there.
	Refuses func(ctx context.Context, address string) bool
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
	// relinked says that a node has a new link, on which it has had no orders.
	relinked struct{ node string }
)

// StartLeader builds the tree from the ledger, which must hold all that was committed in earlier terms.
func StartLeader(system *link.System, config LeaderConfig) (*Leader, error) {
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
func (l *Leader) commit(entry *pb.Entry) bool {
	err := l.config.Commit(entry)
	if err != nil && !errors.Is(err, ledger.ErrStale) && !errors.Is(err, ledger.ErrRemoved) && l.ctx.Err() == nil {
		l.config.Log.Warn("an entry was not committed", zap.Error(err))
	}
	return err == nil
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

// leaderActor is the root of the tree. It routes, and supervises.
type leaderActor struct {
	*Leader
	roster, scheduler, leases, drains *actor.PID
	groups, jobs                      map[string]*actor.PID
}

func (a *leaderActor) Receive(ctx actor.Context) {
	if a.ctx.Err() != nil { // A child that was spawned now would keep this actor from ever stopping.
		return
	}
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.start(ctx)
	case ledger.Change:
		a.route(ctx, m)
	case *pb.BundleReport:
		if group := a.groups[m.Id.GetGroup()]; group != nil {
			ctx.Forward(group)
		}
	case *pb.Register, *pb.Leave:
		ctx.Forward(a.roster)
	case *pb.Locate:
		ctx.Respond(a.locate(m))
	case renewal:
		ctx.Forward(a.leases)
	case tick:
		ctx.Forward(a.roster)
		ctx.Forward(a.leases)
		ctx.Forward(a.drains)
	case *pb.Faults:
		// Not left to a child: the crashes that the node reports next must find the fault in the ledger.
		a.retireGPUs(m)
	case relinked:
		var change ledger.Change
		a.config.Ledger.View(func(s *ledger.State) { change.Groups = s.GroupsOn(m.node) })
		a.route(ctx, change)
	}
}

func (a *leaderActor) start(ctx actor.Context) {
	a.roster = spawn(ctx, "roster", func() actor.Actor { return newRoster(a.Leader) })
	a.scheduler = spawn(ctx, "scheduler", func() actor.Actor { return newScheduler(a.Leader) })
	a.leases = spawn(ctx, "leases", func() actor.Actor { return &leases{Leader: a.Leader} })
	a.drains = spawn(ctx, "drains", func() actor.Actor { return &drains{Leader: a.Leader} })

	a.config.Ledger.Subscribe(func(change ledger.Change) { a.system.Root.Send(a.root, change) })
	var everything ledger.Change
	a.config.Ledger.View(func(s *ledger.State) {
		for id, group := range s.Groups {
			if group.State != pb.Group_REMOVED {
				everything.Groups = append(everything.Groups, id)
			}
		}
	})
	a.route(ctx, everything)
}

// route tells those whom a change concerns. A group has actors from the first
// change that finds it live until the change that removes it.
func (a *leaderActor) route(ctx actor.Context, change ledger.Change) {
	if change.Room || len(change.Groups) > 0 {
		ctx.Send(a.scheduler, change)
	}
	for _, freed := range change.Freed {
		if group := a.groups[freed.ID.Group]; group != nil {
			ctx.Send(group, freed) // Behind any order that it has sent for the bundle.
		} else {
			a.release(ctx, freed)
		}
	}
	for _, id := range change.Removed {
		for _, children := range []map[string]*actor.PID{a.groups, a.jobs} {
			if child := children[id]; child != nil {
				ctx.Poison(child)
				delete(children, id)
			}
		}
	}
	for _, id := range change.Groups {
		if a.groups[id] == nil {
			a.adopt(ctx, id)
		}
		for _, child := range []*actor.PID{a.groups[id], a.jobs[id]} {
			if child != nil {
				ctx.Send(child, changed{})
			}
		}
	}
	if len(change.Groups) > 0 {
		ctx.Send(a.leases, changed{})
	}
}

func (a *leaderActor) adopt(ctx actor.Context, id string) {
	var live, job bool
	a.config.Ledger.View(func(s *ledger.State) {
		live, job = s.Groups[id] != nil && s.Groups[id].State != pb.Group_REMOVED, s.Jobs[id] != nil
	})
	if live {
		a.groups[id] = spawn(ctx, "group-"+id, func() actor.Actor { return newGroupActor(a.Leader, id) })
	}
	if live && job {
		a.jobs[id] = spawn(ctx, "job-"+id, func() actor.Actor { return &jobActor{Leader: a.Leader, id: id} })
	}
}

// release tells a node to give up a bundle. One that is not linked is told when it registers.
func (l *Leader) release(ctx actor.Context, freed ledger.Freed) {
	if to := l.linkTo(freed.Node); to != nil {
		release := &pb.BundleRelease{Id: freed.ID}
		l.config.Ledger.View(func(s *ledger.State) { release.Fence = l.fence(s) })
		ctx.Request(to.PID(nodeID(freed.Node)), release)
	}
}

var restartWithBackOff = actor.NewExponentialBackoffStrategy(time.Minute, 100*time.Millisecond)

// HandleFailure restarts a child that has panicked, which then reads the ledger afresh.
func (a *leaderActor) HandleFailure(system *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, stats *actor.RestartStatistics, reason, message any) {
	a.config.Log.Error("an actor failed, and restarts", zap.String("actor", child.Id), zap.Any("reason", reason))
	restartWithBackOff.HandleFailure(system, supervisor, child, stats, reason, message)
}

func spawn(ctx actor.Context, name string, produce actor.Producer) *actor.PID {
	return ctx.SpawnPrefix(actor.PropsFromProducer(produce), name)
}

// changed tells an actor that the ledger has changed in a way that concerns it.
type changed struct{}

// stepper folds a burst of messages into one step, taken when they have all been read.
type stepper struct{ due bool }

func (s *stepper) stepSoon(ctx actor.Context) {
	if !s.due {
		s.due = true
		ctx.Send(ctx.Self(), step{})
	}
}
