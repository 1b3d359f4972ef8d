package actors

import (
	"maps"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// leases ends the groups and jobs of clients that are gone. A client in a
// worker lasts as long as that worker. Any other holds a lease, which runs only
// under a leader and starts again at each election.
type leases struct {
	*leaderTree
	stepper
	vigil  vigil
	expiry map[string]time.Time
}

type renewal struct {
	session string
	until   time.Time
}

func (a *leases) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.expiry = map[string]time.Time{}
	case renewal:
		a.expiry[m.session] = m.until
	case tick, changed:
		a.stepSoon(ctx)
	case step:
		a.due = false
		for _, end := range a.ended(time.Now()) {
			if a.commit(&pb.Entry{Decision: &pb.Entry_EndSession_{EndSession: end}}) {
				a.config.Log.Info("released what a client held", zap.String("cause", end.Cause))
			}
		}
	}
}

func (a *leases) ended(now time.Time) (ends []*pb.Entry_EndSession) {
	if a.vigil.tick(now, a.config.Timing.Silence).Equal(now) {
		clear(a.expiry)
	}
	a.config.Ledger.View(func(s *ledger.State) {
		for _, owner := range s.Owners() {
			switch expiry, known := a.expiry[owner.Session]; {
			case owner.Worker != nil:
				if !s.Runs(owner.Worker) {
					ends = append(ends, &pb.Entry_EndSession{Session: owner.Session, Cause: "the worker that created it ended"})
				}
			case !known:
				a.expiry[owner.Session] = now.Add(a.config.Timing.Lease)
			case now.After(expiry):
				ends = append(ends, &pb.Entry_EndSession{Session: owner.Session, Cause: "the client that created it is gone"})
			}
		}
	})
	maps.DeleteFunc(a.expiry, func(_ string, expiry time.Time) bool { return now.After(expiry) })
	return ends
}
