package actors

import (
	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// scheduler is the only actor that proposes reservations. A group that does not
// fit holds nothing and blocks nobody.
type scheduler struct {
	*Leader
	stepper
	// room means that every waiting group is worth another try; otherwise only the newly queued are.
	room   bool
	queued []string
}

func (a *scheduler) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.room = true
		a.stepSoon(ctx)
	case ledger.Change:
		a.room, a.queued = a.room || m.Room, append(a.queued, m.Queued...)
		a.stepSoon(ctx)
	case step:
		queue := a.queued
		if a.room {
			a.config.Ledger.View(func(s *ledger.State) { queue = s.Waiting() })
		}
		a.due, a.room, a.queued = false, false, nil
		for _, id := range queue {
			if a.ctx.Err() == nil {
				a.place(id)
			}
		}
	}
}

func (a *scheduler) place(id string) {
	var plan *pb.Entry_PlaceGroup
	var title string
	a.config.Ledger.View(func(s *ledger.State) {
		if !s.IsWaiting(id) {
			return
		}
		group := s.Groups[id]
		bundles, wait := planFor(s.Capacity, group)
		if wait != nil {
			a.config.Ledger.ExplainPlacement(id, *wait)
			return
		}
		plan, title = &pb.Entry_PlaceGroup{Id: id, Bundles: bundles}, s.Title(group)
	})
	if plan != nil && a.commit(&pb.Entry{Decision: &pb.Entry_PlaceGroup_{PlaceGroup: plan}}) {
		a.config.Log.Info("placed "+title, zap.Int("bundles", len(plan.Bundles)))
	}
}
