package actors

import (
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

const (
	// maxSearches is how many hard requests are worked on at once.
	maxSearches = 2
	// Old reasons are renewed in batches, with pauses that leave most of the scheduler's time free.
	refreshBatch = 16
	refreshPause = 20 * time.Millisecond
	// batchTime is how long a placement may wait for others, to share a write to the disk.
	batchTime = 5 * time.Millisecond
)

// scheduler is the only actor that proposes reservations and preemptions. It keeps a placement.Queue in
// step with the ledger, and plans on a copy of the capacity, so it holds no lock while it thinks.
type scheduler struct {
	*leaderTree
	stepper
	queue  *placement.Queue
	queued map[string]queued
	// touched are the groups to read again. Those whose entry was refused join them at the next change or refresh.
	touched, refused map[string]bool
	searches         int
	arrivals         []arrival

	// alarm brings the next refresh, if one is due. The one under way began at refreshing.
	alarm      *time.Timer
	refreshing time.Time
}

// queued is what a group's entry was made from.
type queued struct {
	request   *pb.Request
	bundles   []*pb.Bundle
	needed    []bool
	fallbacks [][]int
	age       uint64
}

func (q queued) equal(o queued) bool {
	return q.request == o.request && q.age == o.age && slices.Equal(q.bundles, o.bundles) && slices.Equal(q.needed, o.needed) &&
		slices.EqualFunc(q.fallbacks, o.fallbacks, slices.Equal)
}

// refresh tells the scheduler to renew some reasons.
type refresh struct{}

func newScheduler(l *leaderTree) *scheduler {
	return &scheduler{leaderTree: l, queue: placement.NewQueue(), queued: map[string]queued{}, touched: map[string]bool{}, refused: map[string]bool{}}
}

func (l *leaderTree) Earmarks() placement.Earmarks {
	if marks := l.earmarks.Load(); marks != nil {
		return *marks
	}
	return placement.Earmarks{}
}

func (a *scheduler) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.config.Ledger.View(func(s *ledger.State) {
			for id, group := range s.Groups {
				if !ledger.AtRest(group) {
					a.touched[id] = true
				}
			}
		})
	case ledger.Change:
		a.retry()
		for _, id := range m.Groups {
			a.touched[id] = true
		}
	case arrival:
		a.arrivals = append(a.arrivals, m)
	case *placement.Search:
		a.searches--
		a.queue.Finish(m)
	case refresh:
		if a.alarm = nil; !a.retry() && !a.queue.Refresh(refreshBatch) {
			return
		}
		a.refreshing = time.Now()
	case step:
		if a.due = false; a.ctx.Err() != nil || !a.step(ctx) {
			return
		}
	case *actor.Stopped, *actor.Restarting:
		if a.queueArrivals(); a.alarm != nil {
			a.alarm.Stop()
		}
		return
	default:
		return
	}
	a.stepSoon(ctx)
}

// retry has the groups whose entries were refused read again, and reports whether there were any.
func (a *scheduler) retry() bool {
	defer clear(a.refused)
	maps.Copy(a.touched, a.refused)
	return len(a.refused) > 0
}

// step places groups for a short while, or looks at one that must wait, so that
// news is read between any two of those. It reports whether there may be more to do.
func (a *scheduler) step(ctx actor.Context) (more bool) {
	more = len(a.arrivals) > 0 && a.placeArrivals()
	var batch []placement.Step
	start := time.Now()
	previous := start
	for decided := range a.queue.Steps(a.catchUp()) {
		if now := time.Now(); decided.Slots != nil {
			a.config.Planned(now.Sub(previous))
			previous = now
		}
		if batch, more = append(batch, decided), true; decided.Slots == nil || time.Since(start) > batchTime {
			break
		}
	}
	a.earmarks.Store(new(a.queue.Earmarks())) // Before the reason that tells of them.
	a.act(batch)
	a.startSearches(ctx, a.catchUp())
	if !more && a.alarm == nil && len(a.queued)+len(a.refused) > 0 {
		pause, self := refreshPause, ctx.Self()
		if !a.refreshing.IsZero() {
			pause = min(max(pause, 4*time.Since(a.refreshing)), time.Second)
		}
		a.refreshing, a.alarm = time.Time{}, time.AfterFunc(pause, func() { a.system.Root.Send(self, refresh{}) })
	}
	return more
}

// catchUp reads the groups that have been touched, and returns a copy of the capacity.
func (a *scheduler) catchUp() (capacity *placement.Ledger) {
	a.config.Ledger.View(func(s *ledger.State) {
		for id := range a.touched {
			a.read(s, id)
		}
		capacity = s.Capacity.Clone()
	})
	if len(a.touched) > 0 {
		a.touched = map[string]bool{}
	}
	return capacity
}

// read brings the queue up to date with one group.
func (a *scheduler) read(s *ledger.State, id string) {
	group := s.Groups[id]
	a.queue.SetLeaving(id, group.GetPreemptedBy() != "" && group.State != pb.Group_REMOVED)
	if !s.IsWaiting(id) {
		a.queue.Remove(id)
		delete(a.queued, id)
		return
	}
	now := queued{group.Request, group.Bundles, ledger.Needed(group), fallbacks(group), s.QueueAge(group)}
	if !now.equal(a.queued[id]) {
		entry := s.QueueEntry(group)
		entry.Fallbacks, a.queued[id] = now.fallbacks, now
		a.queue.Add(entry)
	}
}

// act commits what has been decided, and notes why the others wait.
func (a *scheduler) act(batch []placement.Step) {
	var entries []*pb.Entry
	for _, decided := range batch {
		if decided.Slots != nil {
			delete(a.queued, decided.ID)
			order := &pb.Entry_PlaceGroup{Id: decided.ID, Bundles: ledger.Bundles(decided.Slots)}
			entries = append(entries, &pb.Entry{Decision: &pb.Entry_PlaceGroup_{PlaceGroup: order}})
		}
		if len(decided.Victims) > 0 {
			order := &pb.Entry_PreemptGroups{Id: decided.ID, Victims: decided.Victims}
			entries = append(entries, &pb.Entry{Decision: &pb.Entry_PreemptGroups_{PreemptGroups: order}})
		}
	}
	for i, done := range a.commitAll(entries...) {
		if placed := entries[i].GetPlaceGroup(); placed != nil {
			a.note(done, "placed", placed.Id)
		} else {
			a.note(done, "preempted", entries[i].GetPreemptGroups().Victims...)
		}
	}
	a.config.Ledger.View(func(s *ledger.State) {
		for _, decided := range batch {
			if decided.Wait != nil && s.IsWaiting(decided.ID) {
				a.config.Ledger.ExplainPlacement(decided.ID, *decided.Wait)
			}
		}
	})
}

// note takes the outcome of an entry about some groups.
func (a *scheduler) note(done bool, what string, groups ...string) {
	if !done {
		for _, id := range groups {
			a.refused[id] = true
		}
		return
	}
	titles := make([]string, len(groups))
	a.config.Ledger.View(func(s *ledger.State) {
		for i, id := range groups {
			if a.touched[id] = true; s.Groups[id] != nil {
				titles[i] = s.Title(s.Groups[id])
			}
		}
	})
	a.config.Log.Info(what, zap.Strings("groups", titles))
}

func (a *scheduler) startSearches(ctx actor.Context, capacity *placement.Ledger) {
	for self := ctx.Self(); a.searches < maxSearches; a.searches++ {
		search := a.queue.Search(a.ctx, capacity)
		if search == nil {
			return
		}
		a.running.Go(func() {
			start := time.Now()
			search.Run()
			a.config.Planned(time.Since(start))
			a.system.Root.Send(self, search)
		})
	}
}
