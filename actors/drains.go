package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// drains moves what is left on a draining node once its deadline has passed.
type drains struct{ *leaderTree }

func (a *drains) Receive(ctx actor.Context) {
	if _, ok := ctx.Message().(tick); !ok {
		return
	}
	var overdue []string
	a.config.Ledger.View(func(s *ledger.State) {
		now := time.Now().UnixNano()
		for name := range s.Drains {
			if len(s.Overdue(name, now)) > 0 {
				overdue = append(overdue, name)
			}
		}
	})
	for _, name := range overdue {
		if a.commit(&pb.Entry{Decision: &pb.Entry_ClearNode{ClearNode: &pb.Entry_NodeRef{Name: name}}}) {
			a.config.Log.Info("a drain's deadline has passed, and what is left moves", zap.String("node", name))
		}
	}
}
