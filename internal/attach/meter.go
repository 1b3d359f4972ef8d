package attach

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
)

// flowsPerReport keeps a report to some hundred kilobytes.
const flowsPerReport = 1024

// Meter returns one that reports to the node. A worker that has this process to itself
// makes it the process's, so that endpoints and groups that it did not open count too.
func (s Setting) Meter() *meter.Meter {
	m := meter.New(s.report)
	if s.Ticket != os.Getenv(TicketVariable) {
		return m
	}
	meter.Process.CompareAndSwap(nil, m)
	return meter.Process.Load()
}

func (s Setting) report(counts []meter.Count, over time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), s.LinkTimeout)
	defer cancel()
	for some := range slices.Chunk(counts, flowsPerReport) {
		report := &pb.FlowReport{Ticket: s.ticket(), OverNanos: int64(over)}
		for _, c := range some {
			report.Flows = append(report.Flows, &pb.Flow{
				Backend: c.Backend, Kind: c.Kind, Sent: c.Sent, Peer: fmt.Sprintf("%.200s", strings.ToValidUTF8(c.Peer, "?")), Foreign: c.Foreign,
				Bytes: c.Bytes, Operations: c.Operations, Failures: c.Failures,
			})
		}
		// Counts that the node does not take are dropped: they must never fail the work.
		_ = s.call(func(node pb.LocalClient) error {
			_, err := node.ReportFlows(ctx, report)
			return err
		})
	}
}
