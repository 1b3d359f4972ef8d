package actors

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

func TestANodeThatOwesTelemetryIsNeitherAskedNorAwaitedAgain(t *testing.T) {
	head, nodes := link.NewSystem(zap.NewNop(), time.Minute), link.NewSystem(zap.NewNop(), time.Minute)
	defer head.Close()
	defer nodes.Close()
	leader := &leaderTree{}
	first, giveUp := context.WithCancel(t.Context())
	var queries atomic.Int32
	thaw := make(chan struct{})
	for name, read := range map[string]func(){"well": func() {}, "hung": func() { queries.Add(1); giveUp(); <-thaw }} {
		near, far := net.Pipe()
		nodes.Open(far)
		leader.links.Store(name, head.Open(near))
		stop, err := serveTelemetry(nodes, name, func() *pb.NodeTelemetry { read(); return &pb.NodeTelemetry{} })
		if err != nil {
			t.Fatal(err)
		}
		defer stop()
	}
	defer close(thaw)

	leader.GatherTelemetry(first, []string{"hung"})
	for range 3 {
		if answers := leader.GatherTelemetry(t.Context(), []string{"hung", "unlinked", "well"}); len(answers) != 1 || answers["well"] == nil || queries.Load() != 1 {
			t.Errorf("got %v after %d queries", answers, queries.Load())
		}
	}
}
