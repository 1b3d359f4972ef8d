package head

import (
	"context"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

func (s service) GetSummary(context.Context, *pb.Empty) (*pb.Summary, error) {
	return view(s, func(state *ledger.State) (*pb.Summary, error) {
		return s.ledger.Summary(state, time.Now().UnixNano()), nil
	})
}
