package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
)

// followLeaders keeps the node registered with whichever head leads, until ctx
// ends or the cluster turns the node away. The link that stands then lasts until linger ends.
func (n *node) followLeaders(ctx, linger context.Context) error {
	patience := newPatience(n.Log, notConnected)
	var to *lead
	for {
		before := n.heads.Load()
		var err error
		if to == nil {
			if to, err = n.seek(ctx, func() bool { return true }); to == nil {
				return err
			}
		}
		if to, err = n.follow(ctx, linger, to); errors.Is(err, contract.ErrTurnedAway) {
			to.close()
			return err
		}
		if n.heads.Load() != before {
			patience.reset()
		}
		if !patience.wait(ctx, err) {
			to.close()
			return nil
		}
	}
}

// follow takes a leader's orders, and returns why that has ended. If it has ended for a better link, that is next.
func (n *node) follow(ctx, linger context.Context, to *lead) (next *lead, why error) {
	defer to.close()
	n.leader.Store(to.link)
	defer n.leader.Store(nil)
	defer n.admitted.Store(false)
	defer context.AfterFunc(linger, to.close)()
	if to.via != "" {
		n.Log.Warn("the leader is out of reach, so another head relays its link", zap.String("leader", to.head), zap.String("relay", to.via))
	}

	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		if next = n.outlast(ctx, to); next != nil {
			to.close()
		}
	})
	why = n.tree.Follow(to.link)
	stop()
	if watching.Wait(); next != nil && errors.Is(why, link.ErrBroken) {
		why = fmt.Errorf("it was silent for %v", to.doubt)
	}
	return next, fmt.Errorf("%v: %w", to.way, why)
}

// outlast looks for another link whenever this one is silent, and returns the first that it finds. A link takes long
// to break, while a leader that hangs is soon replaced, and TCP's back-off can leave a mended path unused for seconds.
func (n *node) outlast(ctx context.Context, present *lead) *lead {
	for {
		select {
		case <-time.After(present.doubt - present.link.Silence()):
		case <-ctx.Done():
			return nil
		}
		// Only a node that has never been admitted gets an error, and the next search will find that again.
		if next, err := n.seek(ctx, func() bool { return present.link.Silence() >= present.doubt }); next != nil || err != nil {
			return next
		}
	}
}

func (n *node) welcomed(heads []string) {
	n.heads.Store(&heads)
	n.admitted.Store(true)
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

const longestPause = 500 * time.Millisecond
