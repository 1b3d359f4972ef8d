package ledger

import (
	"cmp"
	"slices"
	"sort"

	"github.com/muster/muster/internal/pb"
)

const (
	// laneLength is how many events each lane keeps, and subjectShare how many of those may be about one subject.
	laneLength   = 4096
	subjectShare = 256
)

// A journal holds the latest events. It has a lane each for machines, for the troubles of groups and
// jobs, and for their routine, so that a burst of one sort does not push out the others.
// Events are replaced rather than changed.
type journal [3]lane

type lane struct {
	events    []*pb.Event
	forgotten *pb.Mark
	counts    map[subject]int
}

type subject struct {
	kind pb.Event_Subject
	key  string
}

func subjectOf(e *pb.Event) subject { return subject{e.Subject, cmp.Or(e.Id, e.Name)} }

func markOf(e *pb.Event) *pb.Mark { return &pb.Mark{Index: e.Index, UnixNano: e.UnixNano} }

func (j *journal) add(e *pb.Event) {
	switch {
	case e.Id == "":
		j[0].add(e)
	case e.Severity != pb.Event_INFO:
		j[1].add(e)
	default:
		j[2].add(e)
	}
}

func (l *lane) add(e *pb.Event) {
	if l.counts == nil {
		l.counts = map[subject]int{}
	}
	l.events = append(l.events, e)
	about := subjectOf(e)
	if l.counts[about]++; l.counts[about] > subjectShare {
		l.thin(about)
	}
	if len(l.events) > laneLength {
		oldest := l.events[0]
		l.events[0], l.events, l.forgotten = nil, l.events[1:], markOf(oldest)
		about = subjectOf(oldest)
		if l.counts[about]--; l.counts[about] == 0 {
			delete(l.counts, about)
		}
	}
}

// thin drops a subject's second oldest event, since the first of a crash loop is the one that explains it.
func (l *lane) thin(about subject) {
	next := func(from int) int {
		return from + slices.IndexFunc(l.events[from:], func(e *pb.Event) bool { return subjectOf(e) == about })
	}
	second := next(next(0) + 1)
	third := next(second + 1)
	l.events[third] = edited(l.events[third], func(e *pb.Event) { e.Dropped = markOf(l.events[second]) })
	l.events = slices.Delete(l.events, second, second+1)
	l.counts[about]--
}

// after returns the events of the entries after index.
func (l *lane) after(index uint64) []*pb.Event {
	return l.events[sort.Search(len(l.events), func(i int) bool { return l.events[i].Index > index }):]
}

// record returns a copy that later events leave alone.
func (j *journal) record() *pb.History {
	history := &pb.History{}
	for _, l := range j {
		history.Lanes = append(history.Lanes, &pb.History_Lane{Events: slices.Clone(l.events), Forgotten: l.forgotten})
	}
	return history
}

func (j *journal) restore(history *pb.History) {
	for i, stored := range history.GetLanes()[:min(len(j), len(history.GetLanes()))] {
		j[i].forgotten = stored.Forgotten
		for _, e := range stored.Events {
			j[i].add(e)
		}
	}
}
