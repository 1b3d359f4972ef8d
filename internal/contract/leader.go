package contract

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

// LeaderConfig is what the leader's actors need of their head.
type LeaderConfig struct {
	Ledger *ledger.Ledger
	// Commit returns once each entry has been stored and applied, in order, or refused.
	Commit func(entries ...*pb.Entry) []error
	Term   uint64
	// Heads returns the addresses of the heads, which may change during a term.
	Heads   func() []string
	Members Membership
	// Refuses reports whether the machine at address says that nothing listens there.
	Refuses func(ctx context.Context, address string) bool
	// Planned, if set, is told how long each placement or long search took. Several goroutines call it.
	Planned func(time.Duration)
	Timing  timing.Timing
	Log     *zap.Logger
}

// Leader is the actor tree of a head, for one term.
type Leader interface {
	// Create stores a new group, and returns what applying its entry gave.
	Create(order *pb.Entry_CreateGroup) error
	// Renew lets a client's session run for ttl from now.
	Renew(session string, ttl time.Duration)
	// Earmarks returns what the waiting groups keep later ones off.
	Earmarks() placement.Earmarks
	// GatherTelemetry asks some nodes at once, and returns by name what has come when all have answered or
	// ctx ends. A node that still owes an answer is not asked again, so one that hangs delays only one call.
	GatherTelemetry(ctx context.Context, nodes []string) map[string]*pb.NodeTelemetry
	// Stop ends the tree. Nodes see it end, keep their workers, and look for the next leader.
	Stop()
}
