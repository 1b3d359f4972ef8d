package head

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/timing"
)

const (
	// minSnapshotGap is the fewest entries that bring a snapshot, and snapshotCheck how often they are counted.
	minSnapshotGap = 8192
	snapshotCheck  = 2 * time.Second
)

// paceSnapshots has raft take a snapshot once the log has as many new entries as the ledger has
// groups. So the cost of snapshots for each entry is the same at any size, and a restart has no more to replay than to load.
func (h *head) paceSnapshots(ctx context.Context, r *replica) {
	for h.SnapshotEvery == 0 && timing.Pause(ctx, snapshotCheck) {
		var gap int
		h.ledger.View(func(s *ledger.State) { gap = max(minSnapshotGap, len(s.Groups)) })
		r.tune(func(settings *raft.ReloadableConfig) { settings.SnapshotThreshold = uint64(gap) })
	}
}
