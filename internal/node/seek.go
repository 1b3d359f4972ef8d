package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/release"
)

const notConnected = "not connected to a leading head; trying again"

// A way leads to a head: straight, or through another that relays. The zero way asks the members in --join for heads.
type way struct{ head, via string }

func (w way) String() string {
	if w.via != "" {
		return fmt.Sprintf("head %s, through head %s", w.head, w.via)
	}
	return "head " + w.head
}

// A lead is a link to a head that has said that it leads.
type lead struct {
	way
	link *link.Link
	// doubt is how long the link may be silent before the node looks for another. It spans at least two keepalives, and leaves time
	// to be heard again before the leader would believe gossip. Both go by the leader's time-outs, which need not be the node's.
	doubt time.Duration
}

func (l *lead) close() {
	if l != nil && l.link != nil {
		l.link.Close()
	}
}

// A seeker tries all ways to the leader side by side, so that a silent head holds up nothing.
type seeker struct {
	*node
	attempts sync.WaitGroup
	outcomes chan outcome
	// trying holds the ways with an attempt under way, and latest what last came of each.
	trying map[way]bool
	latest map[way]outcome
	// unanswered holds since when each head has been tried in vain.
	unanswered map[string]time.Time
	// detoured holds when each way through another head was last due.
	detoured map[way]time.Time
}

func newSeeker(n *node) *seeker {
	return &seeker{
		node: n, outcomes: make(chan outcome), trying: map[way]bool{}, latest: map[way]outcome{},
		unanswered: map[string]time.Time{}, detoured: map[way]time.Time{},
	}
}

// An outcome has a link if the head has answered. One to a follower is kept, so that asking again costs no handshake.
type outcome struct {
	lead
	err error
}

// seek finds the leader. It returns nil if ctx ends or that is no longer needed, and an error if it is hopeless.
func (n *node) seek(ctx context.Context, needed func() bool) (*lead, error) {
	s := newSeeker(n)
	defer s.close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	start, patience := time.Now(), newPatience(n.Log, notConnected)
	for again := time.After(0); needed(); {
		select {
		case <-ctx.Done():
			return nil, nil
		case o := <-s.outcomes:
			if o.link != nil && o.err == nil {
				return &o.lead, nil
			}
			if s.note(o); o.err == nil { // Gossip has brought heads.
				again = time.After(0)
			}
		case <-again:
			ways := s.ways()
			// A follower answers sooner than the leader does, and that is not worth a word.
			if why := s.why(ways); why != nil && (len(s.trying) == 0 || time.Since(start) > time.Second) {
				// Once the node may have workers, such a head is no reason to kill them.
				if hopeless(why) && n.heads.Load() == nil {
					return nil, why
				}
				patience.say(why)
			}
			for _, w := range ways {
				s.try(ctx, w)
			}
			again = time.After(min(10*time.Millisecond+time.Since(start)/10, longestPause))
		}
	}
	return nil, nil
}

// hopeless reports a member that has another token, or is of a distant release.
func hopeless(err error) bool {
	return errors.Is(err, auth.ErrWrongToken) || errors.Is(err, release.ErrIncompatible)
}

func (s *seeker) close() {
	s.attempts.Wait()
	for _, o := range s.latest {
		o.close()
	}
}

// ways returns those that are worth trying now.
func (s *seeker) ways() (ways []way) {
	if len(s.gossipHeads()) == 0 {
		ways = append(ways, way{})
	}
	heads := s.knownHeads()
	for _, head := range heads {
		ways = append(ways, way{head: head})
	}
	return append(ways, s.detours(heads)...)
}

// detours returns the ways to the heads that do not answer, through those that do. Each attempt costs a handshake, and all
// nodes make them at once. So they grow rare, and heads that are merely too busy to answer are not given more to do.
func (s *seeker) detours(heads []string) (ways []way) {
	for _, head := range heads {
		if _, asked := s.unanswered[head]; !asked {
			s.unanswered[head] = time.Now()
		}
		silence := time.Since(s.unanswered[head])
		if silence <= s.Timing.Silence/3 {
			continue
		}
		for _, via := range heads {
			w := way{head, via}
			if via != head && errors.Is(s.latest[way{head: via}].err, contract.ErrNotLeader) && time.Since(s.detoured[w]) >= min(silence, s.Timing.Link)/3 {
				ways, s.detoured[w] = append(ways, w), time.Now()
			}
		}
	}
	return ways
}

func (s *seeker) try(ctx context.Context, w way) {
	if s.trying[w] {
		return
	}
	kept := s.latest[w].link
	s.trying[w], s.latest[w] = true, outcome{err: s.latest[w].err}
	s.attempts.Go(func() {
		o := outcome{lead: lead{way: w}}
		if w == (way{}) {
			o.err = s.joinGossip(ctx)
		} else if o.lead, o.err = s.reach(ctx, w, kept); o.err != nil {
			o.err = fmt.Errorf("%v: %w", w, o.err)
		}
		select {
		case s.outcomes <- o:
		case <-ctx.Done():
			o.close()
		}
	})
}

func (s *seeker) note(o outcome) {
	delete(s.trying, o.way)
	s.latest[o.way] = o
	if o.via == "" && (errors.Is(o.err, contract.ErrNotLeader) || errors.Is(o.err, syscall.ECONNREFUSED)) {
		delete(s.unanswered, o.head)
	}
}

// why returns the most telling failure of the straight ways.
func (s *seeker) why(ways []way) (why error) {
	for _, w := range slices.DeleteFunc(slices.Clone(ways), func(w way) bool { return w.via != "" }) {
		if err := s.latest[w].err; err != nil && (why == nil || !errors.Is(err, contract.ErrNotLeader)) {
			why = err
		}
	}
	return why
}

func (n *node) joinGossip(ctx context.Context) (err error) {
	for _, member := range n.Join {
		if err = n.gossip.Join(ctx, member); hopeless(err) || len(n.gossipHeads()) > 0 {
			return err
		}
	}
	if err != nil {
		return fmt.Errorf("%w; start the head, or check --join and the head's --listen", err)
	}
	return errors.New("the members in --join know of no head; start one")
}

// reach asks the head at the end of a way whether it leads, on a link that it opens unless it is given one.
func (n *node) reach(ctx context.Context, w way, to *link.Link) (lead, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, n.Timing.Link, errors.New("it does not answer"))
	defer cancel()
	if to == nil {
		conn, err := n.dial(ctx, w)
		if err != nil {
			return lead{way: w}, err
		}
		to = n.system.Open(conn)
	}
	// A head that has restarted, or was cut off, has forgotten this member, or this one the head. Only then is it
	// worth an exchange of all members: at each election, that would cost the leader the square of their number.
	answer, err := contract.Hail(ctx, to, n.self)
	if near := cmp.Or(w.via, w.head); err == nil && (!answer.GetKnown() || !slices.Contains(n.gossipHeads(), near)) {
		err = n.gossip.Join(ctx, near)
	}
	if err != nil && !errors.Is(err, contract.ErrNotLeader) {
		to.Close()
		return lead{way: w}, err
	}
	silence := cmp.Or(time.Duration(answer.GetSilenceMs())*time.Millisecond, n.Timing.Silence)
	return lead{w, to, silence / 2}, err
}

func (n *node) dial(ctx context.Context, w way) (net.Conn, error) {
	if w.via != "" {
		return n.dialer.DialThrough(ctx, w.via, w.head)
	}
	return n.dialer.Dial(ctx, w.head, mux.Link)
}
