package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// A group that is at rest has no actor, so a large cluster pays only for the groups that
// something is happening to. The next one starts from the ledger, as under a new leader.
type (
	// resting is a group actor's word that it will give no more orders.
	resting struct{ group string }
	// wake has a message passed to the actors of some groups.
	wake struct {
		groups []string
		with   changed
	}
)

// leaderActor is the root of the tree. It routes, and supervises.
type leaderActor struct {
	*leaderTree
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
	case *pb.Hail:
		ctx.Respond(&pb.Hail{Known: a.config.Members.Knows(m.Name, m.Generation), SilenceMs: uint32(a.config.Timing.Silence.Milliseconds())})
	case *pb.Locate:
		ctx.Respond(a.locate(m))
	case arrival:
		ctx.Forward(a.scheduler)
	case renewal:
		ctx.Forward(a.leases)
	case tick:
		ctx.Forward(a.roster)
		ctx.Forward(a.leases)
		ctx.Forward(a.drains)
	case *pb.Faults:
		// Not left to a child: the crashes that the node reports next must find the fault in the ledger.
		a.retireGPUs(m)
	case wake:
		for _, id := range m.groups {
			a.wake(ctx, id, m.with)
		}
	case resting:
		a.dismiss(ctx, m.group)
	}
}

func (a *leaderActor) start(ctx actor.Context) {
	a.roster = spawn(ctx, "roster", func() actor.Actor { return newRoster(a.leaderTree) })
	a.scheduler = spawn(ctx, "scheduler", func() actor.Actor { return newScheduler(a.leaderTree) })
	a.leases = spawn(ctx, "leases", func() actor.Actor { return &leases{leaderTree: a.leaderTree} })
	a.drains = spawn(ctx, "drains", func() actor.Actor { return &drains{leaderTree: a.leaderTree} })

	a.config.Ledger.Subscribe(func(change ledger.Change) { a.system.Root.Send(a.root, change) })
	var everything ledger.Change
	a.config.Ledger.View(func(s *ledger.State) {
		for id, group := range s.Groups {
			if group.State != pb.Group_REMOVED && !ledger.AtRest(group) {
				everything.Groups = append(everything.Groups, id)
			}
		}
	})
	a.route(ctx, everything)
}

// route tells those whom a change concerns.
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
		a.dismiss(ctx, id)
	}
	for _, id := range change.Groups {
		a.wake(ctx, id, changed{})
	}
	if len(change.Groups) > 0 {
		ctx.Send(a.leases, changed{})
	}
}

// wake passes news to a group's actors, or starts them if there is anything to do.
func (a *leaderActor) wake(ctx actor.Context, id string, news changed) {
	if group := a.groups[id]; group != nil {
		if ctx.Send(group, news); a.jobs[id] != nil {
			ctx.Send(a.jobs[id], news)
		}
		return
	}
	var busy, job bool
	a.config.Ledger.View(func(s *ledger.State) {
		group := s.Groups[id]
		busy, job = group != nil && group.State != pb.Group_REMOVED && (news.relinked || !ledger.AtRest(group)), s.Jobs[id] != nil
	})
	if busy {
		a.groups[id] = spawn(ctx, "group-"+id, func() actor.Actor { return newGroupActor(a.leaderTree, id, news) })
	}
	if busy && job {
		a.jobs[id] = spawn(ctx, "job-"+id, func() actor.Actor { return &jobActor{leaderTree: a.leaderTree, id: id} })
	}
}

// dismiss ends a group's actors, once they have read what they have been sent.
func (a *leaderActor) dismiss(ctx actor.Context, id string) {
	for _, children := range []map[string]*actor.PID{a.groups, a.jobs} {
		if child := children[id]; child != nil {
			ctx.Poison(child)
			delete(children, id)
		}
	}
}

var restartWithBackOff = actor.NewExponentialBackoffStrategy(time.Minute, 100*time.Millisecond)

// HandleFailure restarts a child that has panicked, which then reads the ledger afresh.
func (a *leaderActor) HandleFailure(system *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, stats *actor.RestartStatistics, reason, message any) {
	a.config.Log.Error("an actor failed, and restarts", zap.String("actor", child.Id), zap.Any("reason", reason))
	restartWithBackOff.HandleFailure(system, supervisor, child, stats, reason, message)
}
