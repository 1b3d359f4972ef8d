package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

// patience is how long the leader may take over its answers.
const patience = 10 * time.Second

// leaderChannel is a connection to whichever head leads. Unlike a client, it never waits for one.
type leaderChannel struct {
	address string
	channel *mux.Channel
}

// An answer has an overview and telemetry, or else trouble, which is a sentence for the page.
type answer struct {
	leader, trouble string
	overview        *pb.Overview
	telemetry       *pb.Telemetry
	// waited is the time that went on silent nodes, which says nothing of the cluster's size.
	waited time.Duration
}

func (l *leaderChannel) ask(ctx context.Context, config Config) answer {
	address, cause := config.Leader()
	if address == "" {
		cause = cmp.Or(cause, "an election is under way, or most heads are out of its reach")
		return answer{trouble: fmt.Sprintf("The head at %s has no leader: %s.", config.Head, cause)}
	}
	got := answer{leader: address}
	if err := l.fill(ctx, config.Dialer, &got); err != nil {
		got.trouble = fmt.Sprintf("The leader at %s does not answer: %s.", address, status.Convert(err).Message())
	}
	return got
}

func (l *leaderChannel) fill(ctx context.Context, dialer mux.Dialer, got *answer) (err error) {
	if got.leader != l.address {
		l.close()
		if l.channel, err = dialer.Channel(got.leader); err != nil {
			return err
		}
		l.address = got.leader
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	start := time.Now()
	if got.telemetry, err = pb.NewHeadClient(l.channel).GetTelemetry(ctx, &pb.Empty{}); err != nil {
		return cmp.Or(l.channel.DialError(), err)
	} else if len(got.telemetry.Silent) > 0 {
		got.waited = time.Since(start)
	}
	got.overview, err = pb.NewDashboardClient(l.channel).GetOverview(ctx, &pb.Empty{})
	return err
}

func (l *leaderChannel) close() {
	if l.address != "" {
		l.channel.Close()
	}
	l.address = ""
}
