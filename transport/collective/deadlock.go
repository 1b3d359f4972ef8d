package collective

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// Ranks that disagree about messages never meet to compare: both receive, or one
// receives while the other is in a collective. So a rank that has waited a while for
// a message sends a probe to its peers. A peer passes it on if it is in a call that must
// end before it can get to that message. A probe that comes back, or finds a collective
// that its origin has yet to begin, proves that none of those calls can ever end.

const (
	firstProbe = 100 * time.Millisecond
	lastProbe  = 5 * time.Second // The pause doubles up to this.
	maxProbes  = 256
	maxTrail   = 8
)

// A probe is one that a peer has sent, or with no peer one that this rank is to start.
type probe struct {
	from *peer
	*datapb.GroupProbe
}

// queueProbe drops what it has no room for. In a deadlock, another will come.
func (g *group) queueProbe(p probe) {
	select {
	case g.probes <- p:
	default:
	}
}

// watchForDeadlock has probes sent for the current call, until stop.
func (g *group) watchForDeadlock() (stop func()) {
	var watcher sync.WaitGroup
	stopped := make(chan struct{})
	watcher.Go(func() {
		for pause := firstProbe; ; pause = min(2*pause, lastProbe) {
			select {
			case <-stopped:
				return
			case <-time.After(pause):
				g.queueProbe(probe{})
			}
		}
	})
	return func() {
		close(stopped)
		watcher.Wait()
	}
}

func (g *group) follow(p probe) {
	for link, next := range g.judge(p) {
		_ = send(g.life, link, &datapb.GroupNotice{Probe: next}) // A link's reader reports its end.
	}
}

// judge ends the group if a probe proves a deadlock, and otherwise returns what to send on.
func (g *group) judge(p probe) map[transport.Link]*datapb.GroupProbe {
	g.mu.Lock()
	defer g.mu.Unlock()
	c, own := g.current, p.from == nil
	if c == nil || !own && p.Sends <= p.from.receives && p.Receives <= p.from.sends {
		return nil
	}
	if own {
		p.GroupProbe = &datapb.GroupProbe{
			Origin: int32(g.rank), Serial: g.probed[g.rank] + 1, Calls: g.progress.calls, Collectives: g.progress.collectives,
		}
	}
	back := !own && int(p.Origin) == g.rank
	trail := p.Trail
	if !back && len(trail) < maxTrail {
		trail = append(trail, fmt.Sprintf("rank %d is in %s", g.rank, c))
	}
	if back && p.Calls == g.progress.calls || c.collective && g.progress.collectives > p.Collectives {
		cause := fmt.Errorf("%w, and wait for each other: %s", transport.ErrDisagree, strings.Join(trail, "; "))
		g.failLocked(g.blameLocked(int(p.Origin), cause))
		return nil
	}
	if p.Serial <= g.probed[int(p.Origin)] {
		return nil
	}
	g.probed[int(p.Origin)] = p.Serial
	next := map[transport.Link]*datapb.GroupProbe{}
	for _, m := range slices.Concat(c.sends, c.receives) {
		if to := g.peers[m.Rank]; to.link != nil {
			next[to.link] = &datapb.GroupProbe{
				Origin: p.Origin, Serial: p.Serial, Calls: p.Calls, Collectives: p.Collectives, Sends: to.sends, Receives: to.receives, Trail: trail,
			}
		}
	}
	return next
}

// String returns a text such as "send to rank 3".
func (c *call) String() string {
	text := c.operation
	ranks := func(messages []transport.Message) (ranks []int) {
		for _, m := range messages {
			ranks = append(ranks, m.Rank)
		}
		slices.Sort(ranks)
		return slices.Compact(ranks)
	}
	if len(c.sends) > 0 {
		text += " to " + listRanks(ranks(c.sends), nil)
	}
	if len(c.receives) > 0 {
		text += " from " + listRanks(ranks(c.receives), nil)
	}
	return text
}
