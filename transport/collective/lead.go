package collective

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

const (
	// reportEvery is how often waiting ranks may be told who is missing.
	reportEvery = 50 * time.Millisecond
	// membersPerNotice keeps a part of the list within a notice, even with the longest names.
	membersPerNotice = 48
	maxNamed         = 8
)

// A guest is a rank that has come to rank 0.
type guest struct {
	*datapb.GroupMember
	link transport.Link
}

// An event is a guest's arrival, its report, or with an error the end of its link.
type event struct {
	*guest
	report *datapb.GroupForming
	err    error
}

// A lobby is rank 0's part in forming a group.
type lobby struct {
	*group
	roster Roster
	guests map[int]*guest
	events chan event

	open    context.Context // Ends when the outcome is known.
	outcome *datapb.GroupForming
	mu      sync.Mutex
	serving sync.WaitGroup
}

func (g *group) lead(ctx context.Context, roster Roster) error {
	open, shut := context.WithCancel(context.Background())
	defer shut()
	l := &lobby{group: g, roster: roster, guests: map[int]*guest{}, events: make(chan event), open: open}
	stop, err := g.endpoint.Serve(formingService+roster.Name, l.serve)
	if err != nil {
		return err
	}
	if err = l.collect(ctx); err == nil {
		err = l.confirm(ctx)
	}
	stop()
	l.mu.Lock()
	if l.outcome = (&datapb.GroupForming{Backend: g.backend}); err != nil {
		l.outcome = &datapb.GroupForming{Failure: encodeFailure(g.asFailure(err))}
	}
	shut()
	l.mu.Unlock()
	l.serving.Wait()
	return err
}

// serve turns what a guest says into events, and tells it the outcome.
func (l *lobby) serve(link transport.Link) {
	l.mu.Lock()
	if l.outcome != nil {
		l.mu.Unlock()
		return
	}
	l.serving.Add(1)
	l.mu.Unlock()
	defer l.serving.Done()

	e := event{guest: &guest{new(datapb.GroupMember), link}}
	if receive(l.open, link, e.GroupMember) != nil {
		return
	}
	for l.open.Err() == nil {
		select {
		case l.events <- e:
			if e.err != nil || e.report.GetFailure() != nil {
				return
			}
			e.report = new(datapb.GroupForming)
			e.err = receive(l.open, link, e.report)
		case <-l.open.Done():
		}
	}
	// A process that was never let in must not take the group for its own.
	if l.outcome.Failure != nil || l.guests[int(e.Rank)] == e.guest {
		part(link, l.outcome)
	}
}

// collect waits until every rank is here at once. One that goes may come again.
func (l *lobby) collect(ctx context.Context) error {
	l.guests[0] = &guest{GroupMember: introduce(l.endpoint, l.roster)}
	var report <-chan time.Time
	for len(l.guests) < l.size {
		select {
		case e := <-l.events:
			if e.err == nil {
				if err := l.admit(e.guest); err != nil {
					return err
				}
			} else if l.guests[int(e.Rank)] == e.guest {
				delete(l.guests, int(e.Rank))
			}
			if report == nil {
				report = time.After(reportEvery)
			}
		case <-report:
			report = nil
			l.tellAll(ctx, &datapb.GroupForming{Missing: validText(l.missing(func(rank int) bool { return l.guests[rank] == nil }))})
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", l.missing(func(rank int) bool { return l.guests[rank] == nil }), ended(ctx))
		}
	}
	return nil
}

// admit gives a guest its rank, unless it has gone again.
func (l *lobby) admit(g *guest) error {
	rank := int(g.Rank)
	refusal := &transport.RankError{Rank: rank, Name: g.Name}
	earlier := l.guests[rank]
	if earlier != nil && rank > 0 {
		select { // A rank may come again faster than the end of its last link does.
		case <-earlier.link.Done():
		case <-g.link.Done():
			return nil
		case <-time.After(hearsay):
		}
	}
	switch {
	case int(g.Size) != l.size || rank < 0 || rank >= l.size:
		refusal.Err = fmt.Errorf("%w: rank %d has the size %d, but rank 0 has %d", transport.ErrDisagree, rank, g.Size, l.size)
	case earlier != nil && (rank == 0 || earlier.link.Err() == nil):
		refusal.Err = fmt.Errorf("%w: both %s and %s are rank %d; give each process a rank of its own",
			transport.ErrDisagree, addressOf(earlier.GroupMember), addressOf(g.GroupMember), rank)
	case l.addresses != nil: // The others have the address of the one that went.
		return l.blame(rank, earlier.link.Err())
	default:
		l.guests[rank] = g
		return nil
	}
	return refusal
}

// confirm hands out the addresses, and waits until every rank has its links.
func (l *lobby) confirm(ctx context.Context) error {
	members := make([]*datapb.GroupMember, l.size)
	for rank, g := range l.guests {
		members[rank] = g.GroupMember
	}
	l.learn(members)
	for some := range slices.Chunk(members, membersPerNotice) {
		l.tellAll(ctx, &datapb.GroupForming{Members: some})
	}
	if l.size == 1 {
		l.backend = l.endpoint.Backends()[0]
	}
	for linked := map[int]bool{0: true}; len(linked) < l.size; {
		select {
		case e := <-l.events:
			switch {
			case l.guests[int(e.Rank)] != e.guest && e.err != nil:
				continue // It went, and came again.
			case l.guests[int(e.Rank)] != e.guest:
				if err := l.admit(e.guest); err != nil { // Every rank is taken.
					return err
				}
				continue
			case e.err != nil:
				return l.blame(int(e.Rank), e.err)
			case e.report.Failure != nil:
				return decodeFailure(e.report.Failure)
			}
			linked[int(e.Rank)], l.backend = true, slower(l.backend, e.report.Backend)
		case <-ctx.Done():
			return fmt.Errorf("waiting for the links of %s: %w", l.missing(func(rank int) bool { return !linked[rank] }), ended(ctx))
		}
	}
	return nil
}

func (l *lobby) tellAll(ctx context.Context, news *datapb.GroupForming) {
	for rank, g := range l.guests {
		if rank > 0 {
			_ = send(ctx, g.link, news) // The end of a link comes as an event.
		}
	}
}

func (l *lobby) missing(is func(rank int) bool) string {
	var ranks []int
	for rank := range l.size {
		if is(rank) {
			ranks = append(ranks, rank)
		}
	}
	return listRanks(ranks, l.roster.Describe)
}

// listRanks returns a text such as "ranks 2, 5". Describe may be nil.
func listRanks(ranks []int, describe func(int) string) string {
	var names []string
	for _, rank := range ranks[:min(len(ranks), maxNamed)] {
		name := strconv.Itoa(rank)
		if describe != nil {
			name += " (" + describe(rank) + ")"
		}
		names = append(names, name)
	}
	switch text := strings.Join(names, ", "); {
	case len(ranks) == 1:
		return "rank " + text
	case len(ranks) > maxNamed:
		return fmt.Sprintf("ranks %s and %d more", text, len(ranks)-maxNamed)
	default:
		return "ranks " + text
	}
}
