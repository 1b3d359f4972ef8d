package collective

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
)

// A group forms at rank 0, over links that last only so long:
//
//	each other rank                      rank 0
//	who it is                    ─────►
//	                             ◄─────  who is missing, now and then
//	                             ◄─────  every rank's address
//	its links stand              ─────►
//	                             ◄─────  all links stand
//
// So only rank 0's address is ever looked up, and a stale one is refused when it is dialled.

const (
	maxSize        = 1 << 16
	formingService = "muster.group.forming/1/"
	firstRetry     = 2 * time.Millisecond
	lastRetry      = 250 * time.Millisecond
)

// A Roster says which group an endpoint joins, and as which rank.
type Roster struct {
	// Name is the group's. It may be empty.
	Name       string
	Rank, Size int
	// Leader returns the address of rank 0's endpoint, and may wait for it. An old address
	// does no harm: Leader is asked again until one answers. Rank 0 does not need it.
	Leader func(context.Context) (transport.Address, error)
	// Describe, if set, names a rank that has not come, such as "trainer rank 1".
	Describe func(rank int) string
	// Timeout, if set, bounds the forming and each call, as their contexts do.
	Timeout time.Duration
}

func (r Roster) check() error {
	switch {
	case r.Size < 1 || r.Size > maxSize:
		return fmt.Errorf("the size is %d; want 1 to %d", r.Size, maxSize)
	case r.Rank < 0 || r.Rank >= r.Size:
		return fmt.Errorf("the rank is %d, but a group of %d has ranks 0 to %d", r.Rank, r.Size, r.Size-1)
	case !utf8.ValidString(r.Name):
		return errors.New("the Name is not valid UTF-8")
	case r.Timeout < 0:
		return fmt.Errorf("the Timeout is %s; want none, or more than that", r.Timeout)
	}
	return nil
}

func (r Roster) explain(err error) error {
	if r.Name == "" {
		return fmt.Errorf("form a group as rank %d of %d: %w", r.Rank, r.Size, err)
	}
	return fmt.Errorf("form group %q as rank %d of %d: %w", r.Name, r.Rank, r.Size, err)
}

// bound limits a context by the Timeout.
func (r Roster) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, r.Timeout)
}

// Form makes a group of endpoints, for programs that pass addresses around by their own
// means. It returns once every rank has called it; ctx bounds only that.
//
// The endpoint must listen. The group takes it over, and closes it on failure too.
func Form(ctx context.Context, endpoint transport.Endpoint, roster Roster) (transport.Group, error) {
	ctx, cancel := roster.bound(ctx)
	defer cancel()
	g, err := form(ctx, endpoint, roster)
	if err != nil {
		return nil, roster.explain(err)
	}
	return g, nil
}

func form(ctx context.Context, endpoint transport.Endpoint, roster Roster) (g *group, err error) {
	switch err = roster.check(); {
	case err != nil:
	case roster.Leader == nil && roster.Rank > 0:
		err = errors.New("the roster needs a Leader, to find rank 0")
	case endpoint.Address().HostPort == "":
		err = errors.New("the endpoint does not listen, so no other rank could reach it")
	default:
		g, err = newGroup(endpoint, roster)
	}
	if err != nil {
		endpoint.Close()
		return nil, err
	}
	if _, err = endpoint.Serve(peerService, g.answer); err == nil {
		if roster.Rank == 0 {
			err = g.lead(ctx, roster)
		} else {
			err = g.enrol(ctx, roster)
		}
	}
	if err != nil {
		g.fail(g.asFailure(err))
		g.Close()
		return nil, err
	}
	return g, nil
}

// asFailure returns what the other ranks are told of an error in forming.
func (g *group) asFailure(err error) *transport.RankError {
	if known, ok := errors.AsType[*transport.RankError](err); ok {
		return known
	}
	return &transport.RankError{Rank: g.rank, Name: g.endpoint.Address().Name, Err: fmt.Errorf("%w: %w", transport.ErrAborted, err)}
}

func introduce(endpoint transport.Endpoint, roster Roster) *datapb.GroupMember {
	a := endpoint.Address()
	return &datapb.GroupMember{Rank: int32(roster.Rank), Size: int32(roster.Size), HostPort: a.HostPort, Name: validText(a.Name), Generation: a.Generation}
}

func addressOf(m *datapb.GroupMember) transport.Address {
	return transport.Address{HostPort: m.HostPort, Name: m.Name, Generation: m.Generation}
}

// ended says why a context has: callers match its error, and people want its cause.
func ended(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w (%w)", cause, ctx.Err())
	}
	return context.Cause(ctx)
}

// pause waits before the next of some attempts, and reports whether to make it.
func pause(ctx context.Context, attempt int) bool {
	return timing.Pause(ctx, min(firstRetry<<min(attempt, 16), lastRetry))
}

// enrol is the part of every rank but 0. Until it has the addresses, it outlasts a rank 0 that restarts.
func (g *group) enrol(ctx context.Context, roster Roster) error {
	leader := listRanks([]int{0}, roster.Describe)
	for attempt := 0; ; attempt++ {
		address, err := roster.Leader(ctx)
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", leader, err)
		}
		link, err := g.endpoint.Dial(ctx, address, formingService+roster.Name)
		if err == nil {
			err = g.enrolOver(ctx, link, roster)
			link.Close()
		}
		_, ofLink := errors.AsType[*transport.PeerError](err)
		absent := errors.Is(err, transport.ErrPeerLost) || errors.Is(err, transport.ErrStale) || errors.Is(err, transport.ErrNoService) || ctx.Err() != nil
		if !ofLink || !absent || g.addresses != nil {
			return err
		}
		if !pause(ctx, attempt) {
			return fmt.Errorf("waiting for %s, which has not begun to form the group, or has formed it without this process (%s): %w",
				leader, err.Error(), ended(ctx))
		}
	}
}

func (g *group) enrolOver(ctx context.Context, link transport.Link, roster Roster) error {
	if err := send(ctx, link, introduce(g.endpoint, roster)); err != nil {
		return err
	}
	var members []*datapb.GroupMember
	for missing := "the other ranks"; ; {
		news := new(datapb.GroupForming)
		switch err := receive(ctx, link, news); {
		case err != nil && ctx.Err() != nil:
			return fmt.Errorf("waiting for %s: %w", missing, ended(ctx))
		case err != nil && g.addresses != nil:
			return g.blame(0, err)
		case err != nil:
			return err
		case news.Failure != nil:
			return decodeFailure(news.Failure)
		case news.Backend != "" && g.addresses == nil, len(members)+len(news.Members) > g.size:
			return g.blame(0, breach("a list of %d ranks", len(members)+len(news.Members)))
		case news.Backend != "":
			g.backend = news.Backend
			return nil
		case news.Missing != "":
			missing = news.Missing
			continue
		}
		if members = append(members, news.Members...); len(members) < g.size || g.addresses != nil {
			continue
		}
		g.learn(members)
		missing = "the other ranks to link"
		backend, err := g.linkUp(ctx)
		if err != nil {
			// A neighbour that cannot be reached may only have heard first that the group has failed.
			if earlier := part(link, &datapb.GroupForming{Failure: encodeFailure(g.asFailure(err))}); earlier != nil && ctx.Err() == nil {
				return decodeFailure(earlier)
			}
			return err
		}
		_ = send(ctx, link, &datapb.GroupForming{Backend: backend}) // The next receive says why it failed.
	}
}

// part sends the last notice of forming, and waits for the other end to close the link or to send a failure, which it returns.
func part(link transport.Link, last *datapb.GroupForming) *datapb.GroupFailure {
	ctx, cancel := context.WithTimeout(context.Background(), linger)
	defer cancel()
	_ = send(ctx, link, last) // What came before the link ended can still be received.
	news := new(datapb.GroupForming)
	for err := error(nil); err == nil && news.Failure == nil; {
		err = receive(ctx, link, news)
	}
	return news.Failure
}

func (g *group) learn(members []*datapb.GroupMember) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range members {
		g.addresses = append(g.addresses, addressOf(m))
	}
}

// linkUp dials the neighbours of lower rank in the tree and the ring, and returns the slowest back end to them.
func (g *group) linkUp(ctx context.Context) (backend string, err error) {
	lower := []int{parentOf(g.rank), g.rank - 1}
	if g.rank == g.size-1 {
		lower = append(lower, 0)
	}
	for _, rank := range lower {
		p, err := g.reach(ctx, rank)
		if err != nil {
			return "", err
		}
		backend = slower(backend, p.link.Backend())
	}
	return backend, nil
}

func slower(a, b string) string {
	if ranking := core.Ranking(); slices.Index(ranking, a) > slices.Index(ranking, b) {
		return a
	}
	return b
}
