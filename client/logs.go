package client

import (
	"context"
	"iter"
	"math"
	"sync"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// A Line is one line of a worker's output. Each stream's lines come in order; those of different nodes interleave freely.
type Line struct {
	// Role is a job's role, or an actor's kind.
	Role           string
	Instance, Rank int
	Node           string
	Generation     uint64
	Stderr         bool
	// Text has no newline, and need not be UTF-8.
	Text string
	// Partial means that the line is a very long one, and goes on in this stream's next Line.
	Partial bool
	// Label names the worker briefly: "trainer 3", or "rollout/1 0" in a role with several instances.
	Label string
}

// String returns the text behind the label.
func (l Line) String() string { return "[" + l.Label + "] " + l.Text }

// Logs yields what the job's workers, and the actors that they spawned, have printed so far.
// Nodes keep the logs, so the lines of a dead node are missing, and a notice says so.
func (j *Job) Logs(ctx context.Context) iter.Seq2[Line, error] {
	return j.client.logs(ctx, j.id, false)
}

// FollowLogs is Logs that goes on until the job has ended.
func (j *Job) FollowLogs(ctx context.Context) iter.Seq2[Line, error] {
	return j.client.logs(ctx, j.id, true)
}

// Logs yields what the group's actors have printed so far; see [Job.Logs].
func (g *Group) Logs(ctx context.Context) iter.Seq2[Line, error] {
	return g.client.logs(ctx, g.id, false)
}

// FollowLogs is Logs that goes on until the group is removed.
func (g *Group) FollowLogs(ctx context.Context) iter.Seq2[Line, error] {
	return g.client.logs(ctx, g.id, true)
}

func (c *Client) logs(ctx context.Context, id string, follow bool) iter.Seq2[Line, error] {
	following, finish := context.WithCancel(context.Background())
	tail := &Tail{client: c, group: id, following: following, finish: finish}
	if !follow {
		tail.Finish()
	}
	return tail.Lines(ctx)
}

// A Tail follows what a group's actors print from some moment on.
type Tail struct {
	client *Client
	group  string
	// from is where to begin on each node that had a log at that moment.
	from      map[string]int64
	following context.Context
	finish    context.CancelFunc
}

// Tail notes where the group's log ends now. A node that does not say has all its lines yielded.
func (g *Group) Tail(ctx context.Context) (*Tail, error) {
	status, err := g.client.lookUp(ctx, pb.HeadClient.WatchGroup, g.id)
	if err != nil {
		return nil, err
	}
	tail := &Tail{client: g.client, group: g.id, from: map[string]int64{}}
	tail.following, tail.finish = context.WithCancel(context.Background())
	ends := make([]int64, len(status.LogNodes))
	ctx, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	var asking sync.WaitGroup
	for i, node := range status.LogNodes {
		asking.Go(func() {
			if channel, err := g.client.dialer.Channel(node.Address); err == nil {
				defer channel.Close()
				page, _ := pb.NewLogsClient(channel).Read(ctx, &pb.LogQuery{Log: ledger.LogOf(status.Group), Cursor: math.MaxInt64})
				ends[i] = page.GetEnd()
			}
		})
	}
	asking.Wait()
	for i, node := range status.LogNodes {
		tail.from[node.Name] = ends[i]
	}
	return tail, nil
}

// Finish has Lines end once it has yielded all that has been printed until now.
func (t *Tail) Finish() { t.finish() }

// Lines yields the lines until the group is removed, or Finish is called.
func (t *Tail) Lines(ctx context.Context) iter.Seq2[Line, error] {
	c, id := t.client, t.group
	return func(yield func(Line, error) bool) {
		v, err := c.follow(ctx, id)
		if err != nil {
			yield(Line{}, err)
			return
		}
		defer v.release()
		pages := make(chan []Line)
		ctx, cancel := timing.Within(ctx, c.life)
		defer func() {
			cancel()
			for range pages { //nolint:revive // It waits for the readers.
			}
		}()
		go func() {
			defer close(pages)
			err = t.read(ctx, v, pages)
		}()
		for page := range pages {
			for _, line := range page {
				if !yield(line, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(Line{}, err)
		}
	}
}

// read runs a reader for each node that has, or comes to have, a part of the log.
func (t *Tail) read(ctx context.Context, v *view, pages chan<- []Line) error {
	var readers sync.WaitGroup
	started := map[string]bool{}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	watching, cancel := timing.Within(ctx, t.following)
	defer cancel()
	err := v.await(watching, func(status *pb.GroupStatus) (bool, string, error) {
		for _, node := range status.LogNodes {
			if !started[node.Name] {
				started[node.Name] = true
				r := &logReader{view: v, node: node.Name, following: t.following, pages: pages, cursor: t.from[node.Name], end: math.MaxInt64}
				readers.Go(func() { r.run(ctx) })
			}
		}
		return removed(status), placementWait(status), nil
	})
	if err != nil && t.following.Err() == nil {
		fail(err)
	}
	readers.Wait()
	return context.Cause(ctx)
}
