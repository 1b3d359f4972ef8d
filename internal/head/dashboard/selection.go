package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

const (
	// flush is how often news is sent, and maxLines the most lines that go with it: the latest.
	flush    = 200 * time.Millisecond
	maxLines = 500
	// maxLine bounds the bytes of one.
	maxLine = 2000
	// fewBundles is the most that a small group has.
	fewBundles = 16
)

// news is a message about the selection. What has not changed is left out.
type news struct {
	Owner      *pb.Overview_Owner `json:"owner,omitempty"`
	Workers    []rank             `json:"workers,omitzero"`
	AllWorkers *int               `json:"all_workers,omitempty"`
	Events     []event            `json:"events,omitempty"`
	Lines      []line             `json:"lines,omitempty"`
	// Skipped means that lines before these were left out.
	Skipped bool   `json:"skipped,omitempty"`
	Trouble string `json:"trouble,omitempty"`
}

// A line with no label is a notice, such as that a node's part of the log cannot be read.
type line struct {
	Label  string `json:"label,omitempty"`
	Text   string `json:"text"`
	Stderr bool   `json:"stderr,omitempty"`
}

// A selection is what one viewer follows beside the cluster: a node's events, or an owner's ranks, log and events.
type selection struct {
	owner, node string
	// worker, if set, is the label of the only one whose lines are wanted.
	worker string
	events timeline

	mu      sync.Mutex
	pending news
}

func (d *Dashboard) serveSelection(to stream, r *http.Request) {
	s := &selection{owner: r.FormValue("owner"), node: r.FormValue("node"), worker: r.FormValue("worker"), events: timeline{limit: selectionEvents}}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	failed := make(chan error, 1)
	running.Go(func() {
		notice := func(text string) { s.add(line{Text: text}) }
		failed <- d.connect(ctx, notice, func(c *client.Client) error { return s.follow(ctx, c) })
	})
	var spoke time.Time
	for serial := 0; timing.Pause(ctx, flush); {
		var message news
		s.note(func(n *news) { message, *n = *n, news{} })
		if events := s.events.all(); len(events) > 0 && events[len(events)-1].Serial != serial {
			message.Events, serial = events, events[len(events)-1].Serial
		}
		var err error
		select {
		case err = <-failed:
			message.Trouble = explain(err)
		default:
		}
		if message.Owner != nil || len(message.Events)+len(message.Lines)+len(message.Trouble) > 0 || time.Since(spoke) > heartbeat {
			// After a failure that may pass, the stream ends, and the page asks again.
			if spoke = time.Now(); to.send(message) != nil || err != nil && !errors.Is(err, client.ErrNotFound) {
				return
			}
		}
	}
}

func explain(err error) string {
	if errors.Is(err, client.ErrNotFound) {
		return "The cluster does not know this, or has forgotten it."
	} else if err != nil {
		return err.Error()
	}
	return ""
}

func (s *selection) note(edit func(*news)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.pending)
}

// follow gathers news until ctx ends, or something fails.
func (s *selection) follow(ctx context.Context, c *client.Client) error {
	if s.owner == "" {
		return s.events.follow(ctx, c, client.EventFilter{Node: s.node})
	}
	group, err := c.Group(ctx, s.owner)
	if err != nil {
		return err
	}
	job, err := c.Job(ctx, group.ID())
	if err != nil && !errors.Is(err, client.ErrNotFound) {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	openLog := sync.OnceFunc(func() { tasks.Go(func() error { return s.followLog(ctx, group) }) })
	if job != nil {
		openLog()
		tasks.Go(func() error { return s.followJob(ctx, job) })
		tasks.Go(func() error { return s.events.follow(ctx, c, client.EventFilter{Job: job.ID()}) })
	} else {
		tasks.Go(func() error { return s.followGroup(ctx, c, group, openLog) })
		tasks.Go(func() error { return s.events.follow(ctx, c, client.EventFilter{Group: group.ID()}) })
	}
	return tasks.Wait()
}

func (s *selection) followLog(ctx context.Context, group *client.Group) error {
	for l, err := range group.FollowLogs(ctx) {
		if err != nil {
			return err
		} else if s.worker != "" && l.Label != s.worker {
			continue
		}
		if len(l.Text) > maxLine {
			l.Text = l.Text[:maxLine] + "…"
		}
		s.add(line{l.Label, l.Text, l.Stderr})
	}
	return nil
}

func (s *selection) add(l line) {
	s.note(func(n *news) {
		if n.Lines = append(n.Lines, l); len(n.Lines) > maxLines {
			n.Lines, n.Skipped = n.Lines[1:], true
		}
	})
}

func (s *selection) followJob(ctx context.Context, job *client.Job) error {
	for info, err := range job.Watch(ctx) {
		if err != nil {
			return err
		}
		s.describe(&pb.Overview_Owner{Id: info.ID, Name: info.Name, Namespace: info.Namespace, Job: true, State: string(info.State), Reason: info.Reason}, info.Workers)
		timing.Pause(ctx, quickest)
	}
	return nil
}

// followGroup opens the log of a large group only once it has actors, since that takes a connection to each node.
func (s *selection) followGroup(ctx context.Context, c *client.Client, group *client.Group, openLog func()) error {
	for info, err := range group.Watch(ctx) {
		if err != nil {
			return err
		}
		start := time.Now()
		actors, err := c.Workers(ctx, client.WorkerFilter{Group: info.ID})
		if err != nil {
			return err
		}
		if len(actors) > 0 || len(info.Bundles) <= fewBundles {
			openLog()
		}
		workers := make([]client.WorkerInfo, len(actors))
		for i, actor := range actors {
			workers[i] = actor.WorkerInfo
		}
		s.describe(&pb.Overview_Owner{Id: info.ID, Name: cmp.Or(info.Name, info.ID), Namespace: info.Namespace, State: string(info.State), Reason: info.Reason}, workers)
		timing.Pause(ctx, interval(time.Since(start)))
	}
	return nil
}

// describe takes enough of the owner for the page to name one that the overview does not list.
func (s *selection) describe(owner *pb.Overview_Owner, workers []client.WorkerInfo) {
	ranks := listRanks(workers)
	s.note(func(n *news) { n.Owner, n.Workers, n.AllWorkers = owner, ranks, new(len(workers)) })
}
