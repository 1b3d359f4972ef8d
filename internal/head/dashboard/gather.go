package dashboard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// logBudget is about how many bytes of a log's past are read, from all of its nodes together.
const logBudget = 4 << 20

// condition is the one row of a picture's cluster table.
type condition struct {
	Head   string `json:"head"`
	Leader string `json:"leader,omitempty"`
	// Trouble says why the picture is still that of TimeMs.
	Trouble    string `json:"trouble,omitempty"`
	TimeMs     int64  `json:"time_ms,omitempty"`
	IntervalMs int64  `json:"interval_ms,omitempty"`
	Waiting    uint32 `json:"waiting"`
	Placed     uint32 `json:"placed"`
	// Silent counts the live nodes whose readings and transfers are missing.
	Silent int `json:"silent,omitempty"`
}

// gather shows picture after picture. Without a leader, it shows the last one again, and says so.
func (d *Dashboard) gather(ctx context.Context, show func(picture)) {
	var running sync.WaitGroup
	defer running.Wait()
	events := &timeline{limit: clusterEvents}
	running.Go(func() {
		for again := true; again; again = timing.Pause(ctx, quickest) { // What goes wrong here also does below, where it is told.
			_ = d.connect(ctx, nil, func(c *client.Client) error { return events.follow(ctx, c, client.EventFilter{}) })
		}
	})
	var leader leaderChannel
	defer leader.close()
	now, tables := condition{Head: d.config.Head}, picture{}
	var wait, took time.Duration
	for timing.Pause(ctx, wait) {
		start := time.Now()
		got := leader.ask(ctx, d.config)
		if now.Leader, now.Trouble, wait = got.leader, got.trouble, quickest; got.trouble == "" {
			tables = tablesOf(got.overview, got.telemetry, events.all())
			before := took
			took = time.Since(start) - got.waited
			wait = interval(min(before, took)) // One slow turn may be chance.
			now.TimeMs, now.IntervalMs = start.UnixMilli(), wait.Milliseconds()
			now.Waiting, now.Placed, now.Silent = got.overview.Waiting, got.overview.Placed, len(got.telemetry.Silent)
		}
		next := maps.Clone(tables)
		next["cluster"] = tabulate([]condition{now}, func(condition) string { return "" })
		show(next)
	}
}

func tablesOf(overview *pb.Overview, telemetry *pb.Telemetry, events []event) picture {
	readings := map[string][]*pb.GpuReading{}
	for _, reading := range telemetry.Gpus {
		readings[reading.Node] = append(readings[reading.Node], reading)
	}
	for _, node := range overview.Nodes {
		for _, reading := range readings[node.Name] {
			if i := slices.IndexFunc(node.Gpus, func(gpu *pb.Overview_Gpu) bool { return gpu.Index == reading.Index }); i >= 0 {
				node.Gpus[i].Reading, reading.Node = reading, ""
			}
		}
	}
	return picture{
		"nodes":      tabulate(overview.Nodes, (*pb.Overview_Node).GetName),
		"owners":     tabulate(overview.Owners, (*pb.Overview_Owner).GetId),
		"events":     tabulate(events, func(e event) string { return strconv.Itoa(e.Serial) }),
		"throughput": tabulate(telemetry.Throughput, (*pb.Throughput).GetBackend),
		"transfers": tabulate(telemetry.Transfers, func(t *pb.Transfer) string {
			return fmt.Sprintln(t.Group, t.Role, t.Instance, t.Rank, t.Node, t.Flow.GetPeer(), t.Flow.GetBackend(), t.Flow.GetKind(), t.Flow.GetSent())
		}),
	}
}

// connect calls use with a client of the head's own cluster, whatever the environment says.
func (d *Dashboard) connect(ctx context.Context, notice func(string), use func(*client.Client) error) error {
	ctx = attach.With(ctx, attach.Setting{
		Heads: d.config.Head, Token: d.config.Token, Network: d.config.Dialer.Network, LinkTimeout: timing.DefaultLink, LogBudget: logBudget,
	})
	c, err := client.Dial(ctx, client.WithNotices(notice), client.WithNamespace(client.DefaultNamespace))
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}
