package head

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// waitsPause is how long a group may wait without an event, which is also the least time between two entries about waits.
const waitsPause = 500 * time.Millisecond

func (s service) WatchEvents(query *pb.EventQuery, stream grpc.ServerStreamingServer[pb.EventPage]) error {
	return s.ledger.WatchEvents(stream.Context(), query, stream.Send)
}

// tellWaits commits why groups have begun to wait, until ctx ends.
func (h *head) tellWaits(ctx context.Context, r *replica) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.ledger.WaitBegan():
		}
		if !timing.Pause(ctx, waitsPause) {
			return
		}
		if entry := h.ledger.TellWaits(); entry != nil {
			_ = r.commit(entry) // It fails only as the term ends, and the next leader finds the reasons anew.
		}
	}
}
