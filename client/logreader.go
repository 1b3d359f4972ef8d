package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

var (
	errNodeDead = errors.New("it is dead")
	errPruned   = errors.New("it keeps only its latest jobs' logs, and no longer has this one")
)

// logReader reads one node's part of a log.
type logReader struct {
	view *view
	node string
	// following ends when no more lines are to be waited for.
	following context.Context
	pages     chan<- []Line
	// end is where the log ended when the reader began its last pass.
	cursor, end int64
}

func (r *logReader) run(ctx context.Context) {
	explain := explainer{voice: r.view.client.voice}
	defer explain.stop()
	for ctx.Err() == nil {
		status, changed, _ := r.view.latest()
		last := r.following.Err() != nil || removed(status)
		err := r.readFrom(ctx, r.source(status), last)
		if last || ctx.Err() != nil {
			if err != nil && ctx.Err() == nil {
				r.view.client.notice(fmt.Sprintf("lines from node %s may be missing: %v", r.node, err))
			}
			return
		}
		select {
		case <-changed:
		case <-r.following.Done():
		default:
			explain.because(fmt.Sprintf("cannot read the log on node %s for now: %v", r.node, err))
			timing.Pause(ctx, 4*retryPause)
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
		defer context.AfterFunc(r.following, cancel)()
		watcher.Go(func() {
			defer cancel()
			_ = r.view.await(reading, func(status *pb.GroupStatus) (bool, string, error) { // Any end of the wait ends the read.
				return removed(status) || r.source(status).GetAddress() != node.Address, "", nil
			})
		})
	}
	for r.cursor < r.end {
		status, _, _ := r.view.latest()
		share := r.view.client.setting.LogBudget / int64(max(1, len(status.LogNodes)))
		page, err := pb.NewLogsClient(channel).Read(reading, &pb.LogQuery{Log: ledger.LogOf(status.Group), Cursor: r.cursor, Wait: !last, Last: share})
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
