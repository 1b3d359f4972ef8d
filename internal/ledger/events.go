package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/pb"
)

// GapKind is the kind of the event that stands for forgotten ones.
const GapKind = "gap"

// Events returns the wanted events that are still known, with a gap wherever some may be forgotten. They may be kept but not changed.
func (s *State) Events(q *pb.EventQuery) (*pb.EventPage, error) {
	page := &pb.EventPage{Index: s.Index}
	after := q.After
	if after > s.Index {
		after = 0
		page.Events = append(page.Events, gap(&pb.Mark{}, "the cluster has a new ledger, and the last events of the former one are lost"))
	}
	var born uint64
	var unknown error
	if q.After == 0 { // One who goes on has been through this.
		born, unknown = s.birth(q)
	}
	missed := func(mark *pb.Mark) bool {
		return mark.GetIndex() > after && mark.Index >= born && mark.UnixNano >= q.SinceUnixNano
	}
	var forgotten *pb.Mark
	for i := range s.journal {
		l := &s.journal[i]
		if machines := i == 0; missed(l.forgotten) && l.forgotten.Index > forgotten.GetIndex() && (!machines || q.Job+q.Group == "") {
			forgotten = l.forgotten
		}
		for _, e := range l.after(after) {
			if !concerns(e, q) {
				continue
			}
			if unknown = nil; missed(e.Dropped) {
				page.Events = append(page.Events, gap(e.Dropped, fmt.Sprintf("%s has had too many events to keep, and some from before this time are forgotten", subjectTitle(e))))
			}
			if e.UnixNano >= q.SinceUnixNano {
				page.Events = append(page.Events, e)
			}
		}
	}
	if unknown != nil {
		return nil, unknown
	}
	if forgotten != nil {
		page.Events = append(page.Events, gap(forgotten, "newer events have pushed out some from before this time"))
	}
	slices.SortStableFunc(page.Events, func(a, b *pb.Event) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Ordinal, b.Ordinal))
	})
	if q.Last != 0 {
		page.Events = page.Events[max(0, len(page.Events)-int(q.Last)):]
	}
	return page, nil
}

func subjectTitle(e *pb.Event) string {
	if e.Subject == pb.Event_CLUSTER {
		return "the queue"
	}
	return fmt.Sprintf("%s %q", strings.ToLower(e.Subject.String()), e.Name)
}

func gap(at *pb.Mark, message string) *pb.Event {
	return &pb.Event{Index: at.Index, UnixNano: at.UnixNano, Kind: GapKind, Severity: pb.Event_WARNING, Message: message}
}

// birth returns the index before which the subject of a query can have had no event, or says that the ledger does not know it.
func (s *State) birth(q *pb.EventQuery) (index uint64, unknown error) {
	switch {
	case q.Job != "":
		job, err := s.FindJobIn(q.Namespace, q.Job)
		return s.Groups[job.GetId()].GetAge(), err
	case q.Group != "":
		group, err := s.FindGroupIn(q.Namespace, q.Group)
		return group.GetAge(), err
	case q.Node != "":
		_, unknown = s.FindNode(q.Node)
	}
	return 0, unknown
}

func concerns(e *pb.Event, q *pb.EventQuery) bool {
	near := e.Id == "" || q.AllNamespaces || e.Namespace == Namespace(q.Namespace)
	switch {
	case q.Job != "":
		return e.Subject == pb.Event_JOB && (e.Id == q.Job || near && e.Name == q.Job)
	case q.Group != "":
		return e.Id == q.Group || e.Subject == pb.Event_GROUP && near && e.Name == q.Group
	case q.Node != "":
		return near && e.Node == q.Node
	}
	return near
}

// WatchEvents passes send a page of the wanted events, which may be empty. If the query follows, it goes
// on with each later page that has some, until ctx ends or send fails. A slow send holds up nobody.
func (l *Ledger) WatchEvents(ctx context.Context, q *pb.EventQuery, send func(*pb.EventPage) error) error {
	for first := true; ; first = false {
		var page *pb.EventPage
		var news <-chan struct{}
		var err error
		l.View(func(s *State) {
			page, err = s.Events(q)
			news = l.nextEvents()
		})
		if err == nil && (first || len(page.Events) > 0) {
			err = send(page)
		}
		if err != nil || !q.Follow {
			return err
		}
		q = edited(q, func(q *pb.EventQuery) { q.After, q.Last = page.Index, 0 })
		select {
		case <-news:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// nextEvents returns a channel that is closed when there are more events. Call it in a View.
func (l *Ledger) nextEvents() <-chan struct{} {
	l.notes.Lock()
	defer l.notes.Unlock()
	if l.news == nil {
		l.news = make(chan struct{})
	}
	return l.news
}

// wakeFollowers needs the ledger to be locked for writing.
func (l *Ledger) wakeFollowers() {
	if l.news != nil {
		close(l.news)
		l.news = nil
	}
}
