package client

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// An EventKind says what happened. Later releases may add kinds.
type EventKind string

// The kinds of event of a group or a job.
const (
	EventSubmitted    EventKind = "submitted" // It has joined the queue.
	EventWaiting      EventKind = "waiting"
	EventPlaced       EventKind = "placed"
	EventConfirmed    EventKind = "confirmed" // Its nodes hold all of its bundles.
	EventLost         EventKind = "lost"      // Bundles, with their node.
	EventEvicted      EventKind = "evicted"   // Bundles must leave their places.
	EventMoved        EventKind = "moved"
	EventPreempted    EventKind = "preempted"
	EventResized      EventKind = "resized"
	EventStarted      EventKind = "started" // Workers, for the first time.
	EventWorkerFailed EventKind = "worker_failed"
	EventRestarted    EventKind = "restarted"
	EventDegraded     EventKind = "degraded" // A job runs on without some instances.
	EventRemoved      EventKind = "removed"  // The end of a group.
	EventSucceeded    EventKind = "succeeded"
	EventFailed       EventKind = "failed"
	EventStopped      EventKind = "stopped"
)

// The kinds of event of a node, a head, and the cluster.
const (
	EventJoined    EventKind = "joined"
	EventDied      EventKind = "died"
	EventDraining  EventKind = "draining"
	EventResumed   EventKind = "resumed"
	EventGPUFailed EventKind = "gpu_failed"
	EventElected   EventKind = "elected"
	// EventGap stands for events that are forgotten, and may have passed the filter.
	EventGap EventKind = ledger.GapKind
)

// A Severity says how much an event or a problem matters.
type Severity string

// The severities.
const (
	SeverityInfo    Severity = "INFO"
	SeverityWarning Severity = "WARNING"
	SeverityError   Severity = "ERROR"
)

// A Subject is a kind of thing that events, waits and problems are about. Later releases may add some.
type Subject string

// The subjects.
const (
	SubjectJob     Subject = "job"
	SubjectGroup   Subject = "group"
	SubjectNode    Subject = "node"
	SubjectHead    Subject = "head"
	SubjectCluster Subject = "cluster"
)

// An Event is something that happened in the cluster. Its JSON form is a line of `muster events --json`.
type Event struct {
	// Index orders events, and is the same on every head. Those that had one cause share it.
	Index uint64 `json:"index"`
	// Time is by the clock of the head that led.
	Time     time.Time `json:"time"`
	Kind     EventKind `json:"kind"`
	Severity Severity  `json:"severity"`
	// Subject is the kind of thing that it happened to, and Name says which one.
	Subject Subject `json:"subject"`
	Name    string  `json:"name,omitempty"`
	// ID and Namespace are those of a job or group.
	ID        string `json:"id,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Node is the node that is the subject, or the one on which bundles or a worker came to harm.
	Node string `json:"node,omitempty"`
	// Message is one sentence that names the subject. Its wording may change.
	Message string `json:"message"`
}

// An EventFilter chooses events. The zero value has those of nodes and heads, and of the groups and jobs in the client's namespace.
type EventFilter struct {
	// At most one of Job, Group and Node is set. A job or group is given by its id, or by a name,
	// which also covers earlier and later ones of that name. One that is unknown gives [ErrNotFound].
	Job, Group, Node string
	// AllNamespaces goes beyond the client's namespace.
	AllNamespaces bool
	// Since leaves out what happened earlier.
	Since time.Time
	// After leaves out the events up to this Index.
	After uint64
	// Last, if positive, leaves out all but so many of the events that have already happened.
	Last int

	_ [0]func() // Not comparable, so that it can gain any field.
}

// Events yields what has happened so far, oldest first. The heads keep a bounded history; see [EventGap].
func (c *Client) Events(ctx context.Context, filter EventFilter) iter.Seq2[Event, error] {
	return c.events(ctx, filter, false)
}

// FollowEvents is Events that goes on until ctx ends. A change of leader neither hides nor repeats an event.
func (c *Client) FollowEvents(ctx context.Context, filter EventFilter) iter.Seq2[Event, error] {
	return c.events(ctx, filter, true)
}

func (c *Client) events(ctx context.Context, filter EventFilter, follow bool) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := checkSubject(filter.Job, filter.Group, filter.Node); err != nil {
			yield(Event{}, err)
			return
		}
		query := &pb.EventQuery{
			Job: filter.Job, Group: filter.Group, Node: filter.Node, Namespace: c.namespace, AllNamespaces: filter.AllNamespaces,
			After: filter.After, Last: count(max(0, filter.Last)), Follow: follow,
		}
		if filter.Since.After(time.Unix(0, 0)) {
			query.SinceUnixNano = int64(filter.Since.Sub(time.Unix(0, 0))) // It saturates, as UnixNano does not.
		}
		call := c.heads.request
		if follow {
			call = c.heads.do
		}
		err := call(ctx, func(ctx context.Context, to *leader) error {
			stream, err := pb.NewHeadClient(to).WatchEvents(ctx, query)
			for err == nil {
				var page *pb.EventPage
				if page, err = stream.Recv(); err != nil {
					break
				}
				for _, event := range page.Events {
					if !yield(describeEvent(event), nil) {
						return nil
					}
				}
				if !follow {
					break
				}
				query.After, query.Last = page.Index, 0
			}
			return err
		})
		if err != nil {
			yield(Event{}, err)
		}
	}
}

func checkSubject(job, group, node string) error {
	if job != "" && group+node != "" || group != "" && node != "" {
		return invalidf("a filter names at most one of a job, a group and a node")
	}
	return nil
}

func describeSubject(subject pb.Event_Subject) Subject {
	return Subject(strings.ToLower(subject.String()))
}

func describeEvent(e *pb.Event) Event {
	return Event{
		Index: e.Index, Time: timeOf(e.UnixNano), Kind: EventKind(e.Kind), Severity: Severity(e.Severity.String()),
		Subject: describeSubject(e.Subject), Name: e.Name, ID: e.Id, Namespace: e.Namespace, Node: e.Node, Message: e.Message,
	}
}
