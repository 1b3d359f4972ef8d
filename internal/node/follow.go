package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/mux"
)

// followLeaders keeps the node registered with whichever head leads, until ctx
// ends or the cluster turns the node away. The link that stands then lasts until linger ends.
func (n *node) followLeaders(ctx, linger context.Context) error {
	patience := newPatience(n.Log, "not connected to a leading head; trying again")
	for {
		before := n.heads.Load()
		err := n.followAny(ctx, linger)
		admitted := n.heads.Load()
		// Once the node may have workers, a head with another token is no reason to kill them.
		if errors.Is(err, actors.ErrTurnedAway) || errors.Is(err, auth.ErrWrongToken) && admitted == nil {
			return err
		}
		if admitted != before {
			patience.reset()
		}
		if !patience.wait(ctx, err) {
			return nil
		}
	}
}

// followAny tries each known head once. It returns why the one that admitted the node was lost, or else the most telling failure.
func (n *node) followAny(ctx, linger context.Context) (why error) {
	before := n.heads.Load()
	if len(n.gossipHeads()) == 0 {
		why = n.joinGossip(ctx)
	}
	for _, head := range n.knownHeads() {
		err := n.follow(ctx, linger, head)
		if n.heads.Load() != before || errors.Is(err, actors.ErrTurnedAway) {
			return err
		}
		if why == nil || !errors.Is(err, actors.ErrNotLeader) {
			why = err
		}
	}
	if why == nil {
		return errors.New("the members in --join know of no head; start one")
	}
	return why
}

func (n *node) joinGossip(ctx context.Context) (err error) {
	for _, member := range n.Join {
		if err = n.gossip.Join(ctx, member); errors.Is(err, auth.ErrWrongToken) || len(n.gossipHeads()) > 0 {
			return err
		}
	}
	if err != nil {
		return fmt.Errorf("%w; start the head, or check --join", err)
	}
	return nil
}

func (n *node) follow(ctx, linger context.Context, head string) error {
	// A head that has restarted, or was cut off, has forgotten this member.
	if err := n.gossip.Join(ctx, head); err != nil {
		return fmt.Errorf("head %s: %w", head, err)
	}
	conn, err := n.dialer.Dial(ctx, head, mux.Link)
	if err != nil {
		return fmt.Errorf("head %s: %w", head, err)
	}
	link := n.system.Open(conn)
	defer link.Close()
	n.leader.Store(link)
	defer n.leader.Store(nil)
	defer context.AfterFunc(linger, link.Close)()
	return fmt.Errorf("head %s: %w", head, n.tree.Follow(link))
}

func (n *node) welcomed(heads []string) {
	n.heads.Store(&heads)
	n.Log.Info("joined the cluster", zap.Strings("heads", heads))
	if n.Joined != nil {
		n.Joined()
	}
}

func (n *node) gossipHeads() (heads []string) {
	for _, member := range n.gossip.Members() {
		if member.Head && !slices.Contains(heads, member.Address) {
			heads = append(heads, member.Address)
		}
	}
	return heads
}

// knownHeads returns those that gossip finds alive, and then the others that the last leader listed.
func (n *node) knownHeads() []string {
	heads := n.gossipHeads()
	if listed := n.heads.Load(); listed != nil {
		for _, head := range *listed {
			if !slices.Contains(heads, head) {
				heads = append(heads, head)
			}
		}
	}
	return heads
}

// patience spaces out the attempts at something that keeps failing, and says why without flooding the log.
type patience struct {
	log     *zap.Logger
	message string
	pause   time.Duration
	said    string
	saidAt  time.Time
}

func newPatience(log *zap.Logger, message string) *patience {
	return &patience{log: log, message: message}
}

func (p *patience) reset() { p.pause, p.said = 0, "" }

// wait pauses after a failure, and reports false if ctx ended first.
func (p *patience) wait(ctx context.Context, why error) bool {
	if ctx.Err() == nil && (why.Error() != p.said || time.Since(p.saidAt) > 30*time.Second) {
		p.log.Warn(p.message, zap.Error(why))
		p.said, p.saidAt = why.Error(), time.Now()
	}
	p.pause = min(max(2*p.pause, 10*time.Millisecond), 500*time.Millisecond)
	select {
	case <-time.After(p.pause):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
