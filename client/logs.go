package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

var (
	errNodeDead = errors.New("it is dead")
	errPruned   = errors.New("it keeps only its latest jobs' logs, and no longer has this one")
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
	return func(yield func(Line, error) bool) {
		v, err := c.follow(ctx, id)
		if err != nil {
			yield(Line{}, err)
			return
		}
		defer v.release()
		pages := make(chan []Line)
		ctx, cancel := within(ctx, c.life)
		defer func() {
			cancel()
			for range pages { // Waits for the readers.
			}
		}()
		go func() {
			defer close(pages)
			err = readLogs(ctx, v, follow, pages)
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

// readLogs runs a reader for each node that has, or comes to have, a part of the log.
func readLogs(ctx context.Context, v *view, follow bool, pages chan<- []Line) error {
	var readers sync.WaitGroup
	started := map[string]bool{}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err := v.await(ctx, func(status *pb.GroupStatus) (bool, string, error) {
		for _, node := range status.LogNodes {
			if !started[node.Name] {
				started[node.Name] = true
				r := &logReader{view: v, node: node.Name, follow: follow, pages: pages, end: math.MaxInt64}
				readers.Go(func() { r.run(ctx) })
			}
		}
		return !follow || removed(status), placementWait(status), nil
	})
	if err != nil {
		fail(err)
	}
	readers.Wait()
	return context.Cause(ctx)
}

// logReader reads one node's part of a log.
type logReader struct {
	view   *view
	node   string
	follow bool
	pages  chan<- []Line
	// end is where the log ended when the reader began its last pass.
	cursor, end int64
}

func (r *logReader) run(ctx context.Context) {
	explain := explainer{notice: r.view.client.notice}
	defer explain.stop()
	for ctx.Err() == nil {
		status, changed, _ := r.view.latest()
		last := !r.follow || removed(status)
		err := r.readFrom(ctx, r.source(status), last)
		if last || ctx.Err() != nil {
			if err != nil && ctx.Err() == nil {
				r.view.client.notice(fmt.Sprintf("lines from node %s may be missing: %v", r.node, err))
			}
			return
		}
		select {
		case <-changed:
		default:
			explain.because(fmt.Sprintf("cannot read the log on node %s for now: %v", r.node, err))
			pause(ctx, 4*retryPause)
		}
	}
}

func (r *logReader) source(status *pb.GroupStatus) *pb.Node {
	if i := slices.IndexFunc(status.LogNodes, func(node *pb.Node) bool { return node.Name == r.node }); i >= 0 {
		return status.LogNodes[i]
	}
	return nil
}

// readFrom reads to the log's present end if this is the last pass, and else until the group is removed or the node changes.
func (r *logReader) readFrom(ctx context.Context, node *pb.Node, last bool) error {
	if node.GetAddress() == "" || last && node.State != pb.Node_ALIVE {
		return errNodeDead
	}
	channel, err := r.view.client.dialer.Channel(node.Address)
	if err != nil {
		return err
	}
	defer channel.Close()

	var watcher sync.WaitGroup
	defer watcher.Wait()
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	if !last {
		watcher.Go(func() {
			defer cancel()
			_ = r.view.await(reading, func(status *pb.GroupStatus) (bool, string, error) { // Any end of the wait ends the read.
				return removed(status) || r.source(status).GetAddress() != node.Address, "", nil
			})
		})
	}
	for r.cursor < r.end {
		status, _, _ := r.view.latest()
		page, err := pb.NewLogsClient(channel).Read(reading, &pb.LogQuery{Log: ledger.LogOf(status.Group), Cursor: r.cursor, Wait: !last})
		if err != nil && channel.DialError() != nil {
			return channel.DialError()
		} else if err != nil {
			return fromStatus(err)
		}
		if page.Absent && ranOn(status.Group, r.node) {
			return errPruned
		} else if page.Dropped > 0 {
			r.view.client.notice(fmt.Sprintf("node %s has dropped %d bytes of this log to stay within its limit", r.node, page.Dropped))
		}
		select {
		case r.pages <- r.lines(status, page):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if r.cursor = page.Cursor; last && len(page.Lines) == 0 {
			break
		} else if last {
			r.end = min(r.end, page.End)
		}
	}
	return nil
}

// ranOn reports whether some worker of a group is known to have run on a node.
func ranOn(group *pb.Group, node string) bool {
	for _, role := range group.Roles {
		for _, instance := range role.Instances {
			if slices.ContainsFunc(instance.Workers, func(w *pb.Worker) bool { return w.Node == node && w.Exit != nil && !w.Exit.NeverStarted }) {
				return true
			}
		}
	}
	return false
}

func (r *logReader) lines(status *pb.GroupStatus, page *pb.LogPage) []Line {
	lines := make([]Line, 0, len(page.Lines))
	var labelled *pb.LogPage_Line
	var label string
	for _, l := range page.Lines {
		if status.Job == nil && l.Group != status.Group.Id { // A group that a job made shares the job's log.
			continue
		}
		// Lines come in runs from one worker.
		if labelled == nil || l.Group != labelled.Group || l.Role != labelled.Role || l.Instance != labelled.Instance || l.Rank != labelled.Rank {
			labelled, label = l, labelOf(status, l)
		}
		lines = append(lines, Line{
			Role: l.Role, Instance: int(l.Instance), Rank: int(l.Rank), Node: r.node, Generation: l.Generation,
			Stderr: l.Stderr, Text: string(l.Text), Partial: l.Partial, Label: label,
		})
	}
	return lines
}

func labelOf(status *pb.GroupStatus, l *pb.LogPage_Line) string {
	if status.Job != nil && l.Group == status.Group.Id && len(ledger.RoleOf(status.Group, l.Role).GetInstances()) > 1 {
		return fmt.Sprintf("%s/%d %d", l.Role, l.Instance, l.Rank)
	}
	return fmt.Sprintf("%s %d", l.Role, l.Rank)
}
