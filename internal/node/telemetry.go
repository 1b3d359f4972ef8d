package node

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/node/traffic"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
)

// readingPatience is well within the time that the leader waits for a node.
const readingPatience = 300 * time.Millisecond

func (s *localService) ReportFlows(_ context.Context, report *pb.FlowReport) (*pb.Empty, error) {
	t, err := s.redeem(report.Ticket)
	if err != nil {
		return nil, err
	}
	return &pb.Empty{}, t.flowed(report)
}

// flowed takes all of a report's flows that it knows, since a newer worker may have more kinds.
func (l *launch) flowed(report *pb.FlowReport) (err error) {
	now := time.Now()
	for _, flow := range report.Flows {
		if unknown := traffic.Check(flow); unknown != nil {
			err = status.Error(codes.InvalidArgument, unknown.Error())
			continue
		}
		l.metrics.Transferred(meter.Count{
			Flow: meter.Flow{Backend: flow.Backend, Kind: flow.Kind, Sent: flow.Sent}, Bytes: flow.Bytes, Operations: flow.Operations, Failures: flow.Failures,
		})
		l.traffic.Add(l.order, flow, time.Duration(report.OverNanos), now)
	}
	return err
}

func (n *node) telemetry() *pb.NodeTelemetry {
	t := &pb.NodeTelemetry{}
	for _, r := range n.sampler.Read() {
		t.Gpus = append(t.Gpus, &pb.GpuReading{Index: uint32(r.Index), Utilization: r.Utilization, MemoryUsed: r.MemoryUsed, Celsius: r.Celsius, Watts: r.Watts})
	}
	t.Transfers, t.Throughput = n.traffic.Recent(time.Now())
	return t
}
