package collective

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// A group ends by a flood: each rank sends the first cause that it knows as the last
// notice on all of its links, and waits for the peers to close them. So a link that ends
// without such a notice is the peer's own fault, and no rank is blamed for relaying.

// hearsay is how long a rank allows for a flood to arrive, or to get away.
const hearsay = time.Second

var errLeft = fmt.Errorf("%w: it has closed the group", transport.ErrPeerLost)

// travelling are the errors that a failure still matches on other ranks.
var travelling = []error{
	transport.ErrAborted, transport.ErrDisagree, transport.ErrPeerLost, transport.ErrWrongKey, errors.ErrUnsupported,
}

func encodeFailure(f *transport.RankError) *datapb.GroupFailure {
	encoded := &datapb.GroupFailure{Rank: int32(f.Rank), Name: validText(f.Name), Text: validText(f.Err.Error())}
	for _, kind := range travelling {
		if errors.Is(f.Err, kind) {
			encoded.Kinds = append(encoded.Kinds, kind.Error())
		}
	}
	return encoded
}

func validText(text string) string { return fmt.Sprintf("%.4096s", strings.ToValidUTF8(text, "?")) }

func decodeFailure(f *datapb.GroupFailure) *transport.RankError {
	return &transport.RankError{Rank: int(f.Rank), Name: f.Name, Err: &relayed{f.Text, f.Kinds}}
}

// relayed is another rank's error.
type relayed struct {
	text  string
	kinds []string
}

func (r *relayed) Error() string { return r.text }

func (r *relayed) Is(target error) bool {
	return slices.Contains(travelling, target) && slices.Contains(r.kinds, target.Error())
}

func (g *group) blame(rank int, cause error) *transport.RankError {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.blameLocked(rank, cause)
}

func (g *group) blameLocked(rank int, cause error) *transport.RankError {
	blamed := &transport.RankError{Rank: rank, Err: cause}
	if rank < len(g.addresses) {
		blamed.Name = g.addresses[rank].Name
	}
	if link, ok := cause.(*transport.PeerError); ok { //nolint:errorlint // Only the outermost would name the peer twice.
		blamed.Err = link.Err
	}
	return blamed
}

// suspect blames a peer that could not be dialled or read, unless it turns out to have a reason.
func (g *group) suspect(ctx context.Context, p *peer, cause error) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("waiting for rank %d: %w", p.rank, ctx.Err())
	case <-g.life.Done():
		return g.Err()
	case <-p.gone:
		return g.blame(p.rank, errLeft)
	case <-time.After(hearsay):
		return g.blame(p.rank, cause)
	}
}

func (g *group) fail(cause *transport.RankError) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failLocked(cause)
}

// failLater is fail for what a peer reports. If that had finished the current collective, this rank still may.
func (g *group) failLater(reported *datapb.GroupFailure) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.current != nil && g.current.collective && g.progress.collectives <= reported.Finished {
		g.postponed = cmp.Or(g.postponed, decodeFailure(reported))
	} else {
		g.failLocked(decodeFailure(reported))
	}
}

func (g *group) failLocked(cause *transport.RankError) {
	cause = cmp.Or(g.postponed, cause)
	report := encodeFailure(cause)
	report.Finished = g.progress.finished
	g.endLocked(cause, &datapb.GroupNotice{Failure: report})
}

func (g *group) endLocked(cause *transport.RankError, farewell *datapb.GroupNotice) {
	if g.life.Err() != nil {
		return
	}
	farewell.Last = true
	g.farewell = farewell
	g.end(cause)
	if g.current != nil {
		g.current.cancel()
	}
	if g.links == 0 {
		close(g.told)
	}
}

// awaitTold holds back a failed call until the peers know why, since many programs exit at once.
func (g *group) awaitTold() {
	g.tellOnce.Do(func() {
		select {
		case <-g.told:
		case <-time.After(hearsay):
		}
	})
}

// noteLeave takes in that a rank has closed the group, which ends it only for those that need that rank.
func (g *group) noteLeave(leave *datapb.GroupLeave) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.left != nil && g.left.Finished <= leave.Finished {
		return
	}
	g.left = leave
	g.checkLeftLocked()
	select {
	case g.leaves <- struct{}{}:
	default:
	}
}

func (g *group) checkLeftLocked() {
	if g.left != nil && g.progress.collectives > g.left.Finished {
		g.failLocked(g.blameLocked(int(g.left.Rank), errLeft))
	}
}

// passOn sends what is not part of a call, so that no link's reader ever waits to write.
func (g *group) passOn() {
	for {
		select {
		case <-g.life.Done():
			return
		case p := <-g.probes:
			g.follow(p)
		case <-g.leaves:
			g.mu.Lock()
			notice, links := &datapb.GroupNotice{Leave: g.left}, g.linksLocked()
			g.mu.Unlock()
			for _, link := range links {
				_ = send(g.life, link, notice) // A link's reader reports its end.
			}
		}
	}
}
