package actors

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

func telemetryID(node string) string { return "telemetry:" + node }

// serveTelemetry answers the leader's queries with what read returns. It is an actor
// apart from the node's tree, so that read may take a moment without holding up orders.
func serveTelemetry(system *link.System, node string, read func() *pb.NodeTelemetry) (stop func(), err error) {
	pid, err := system.Root.SpawnNamed(actor.PropsFromFunc(func(ctx actor.Context) {
		if _, asked := ctx.Message().(*pb.TelemetryQuery); asked {
			ctx.Respond(read())
		}
	}), telemetryID(node))
	return func() { system.StopActor(pid) }, err
}

// A query is to one node, on one link.
type query struct {
	node string
	link *link.Link
}

func (l *leaderTree) GatherTelemetry(ctx context.Context, nodes []string) map[string]*pb.NodeTelemetry {
	type answer struct {
		node      string
		telemetry *pb.NodeTelemetry
	}
	answers, asked := make(chan answer, len(nodes)), 0
	for _, node := range nodes {
		q := query{node, l.linkTo(node)}
		if !alive(q.link) {
			continue
		} else if _, owes := l.queries.LoadOrStore(q, true); owes {
			continue
		}
		done := func(reply proto.Message, _ error) {
			l.queries.Delete(q)
			telemetry, _ := reply.(*pb.NodeTelemetry)
			answers <- answer{node, telemetry}
		}
		if _, err := q.link.Start(ctx, telemetryID(node), &pb.TelemetryQuery{}, done); err != nil {
			done(nil, err)
		}
		asked++
	}
	gathered := make(map[string]*pb.NodeTelemetry, asked)
	for range asked {
		select {
		case a := <-answers:
			if a.telemetry != nil {
				gathered[a.node] = a.telemetry
			}
		case <-ctx.Done():
			return gathered
		}
	}
	return gathered
}
