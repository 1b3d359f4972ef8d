package collective

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// A sender announces its message, and the receiver compares that with what it expects, and accepts.
// A small message's tensors go with the announcement, and are in place before it is accepted,
// so that no send succeeds whose bytes have not arrived. A large one's follow in chunks.

func (g *group) Send(ctx context.Context, to int, tensors ...transport.Tensor) error {
	return g.exchange(ctx, &call{operation: "send", sends: []transport.Message{{Rank: to, Tensors: tensors}}})
}

func (g *group) Receive(ctx context.Context, from int, tensors ...transport.Tensor) error {
	return g.exchange(ctx, &call{operation: "receive", receives: []transport.Message{{Rank: from, Tensors: tensors}}})
}

func (g *group) Exchange(ctx context.Context, sends, receives []transport.Message) error {
	return g.exchange(ctx, &call{operation: "exchange", sends: sends, receives: receives})
}

func (g *group) exchange(ctx context.Context, c *call) error {
	// A flow is the messages to one rank, or from one, which go in order.
	type flow struct {
		rank    int
		sending bool
	}
	flows := map[flow][][]transport.Tensor{}
	for sending, messages := range map[bool][]transport.Message{true: c.sends, false: c.receives} {
		for _, m := range messages {
			flows[flow{m.Rank, sending}] = append(flows[flow{m.Rank, sending}], m.Tensors)
			c.tensors = append(c.tensors, m.Tensors...)
		}
	}
	return g.run(ctx, c, cmp.Or(g.checkMessages(c.sends), g.checkMessages(c.receives), checkSentApart(c.sends, c.receives)), func(ctx context.Context) error {
		defer g.watchForDeadlock()()
		all, ctx := errgroup.WithContext(ctx)
		for f, messages := range flows {
			move := g.receiveMessage
			if f.sending {
				move = g.sendMessage
			}
			all.Go(func() error {
				p, err := g.reach(ctx, f.rank)
				for i := 0; i < len(messages) && err == nil; i++ {
					err = move(ctx, p, flatten(messages[i], 1))
				}
				return err
			})
		}
		return all.Wait()
	})
}

// withLane lends a lane from a pool. Work must not wait for a peer to begin a call.
func (g *group) withLane(ctx context.Context, pool chan int, p *peer, work func(*lane) error) error {
	l := &lane{group: g, from: p, to: p}
	l.offers, l.takens = chunkTopics(laneCount)
	select {
	case l.index = <-pool:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { pool <- l.index }()
	return work(l)
}

func (g *group) sendMessage(ctx context.Context, p *peer, f flat) error {
	mine := &datapb.GroupNotice{Votes: []*datapb.GroupVote{{Call: terms("", nil, "", f.tensors)}}}
	err := g.withLane(ctx, g.staging.forSends, p, func(l *lane) error {
		if f.size <= maxSmall {
			mine.Data = g.staging.scratch(l.index)[:f.size]
			if err := f.pack(mine.Data, 0); err != nil {
				return err
			}
		}
		return g.tell(ctx, p, topicSend, mine)
	})
	if err != nil {
		return err
	}
	if _, err := g.hear(ctx, p, topicAccept); err != nil || f.size <= maxSmall {
		return err
	}
	return g.withLane(ctx, g.staging.forSends, p, func(l *lane) error { return l.stream(ctx, f.size, hop{mine: &f, forward: true}) })
}

func (g *group) receiveMessage(ctx context.Context, p *peer, f flat) error {
	theirs, err := g.hear(ctx, p, topicSend)
	if err != nil {
		return err
	}
	if sent, expected := theirs.Votes[0].Call, terms("", nil, "", f.tensors); !agree(sent, expected) {
		return g.blame(g.rank, fmt.Errorf("%w: rank %d receives %s, but rank %d sends %s",
			transport.ErrDisagree, g.rank, contrastTensors(expected, sent), p.rank, contrastTensors(sent, expected)))
	}
	if f.size <= maxSmall {
		if err := g.checkData(p.rank, theirs, f.size); err != nil {
			return err
		}
		err := g.withLane(ctx, g.staging.forReceives, p, func(l *lane) error {
			return f.unpack(append(g.staging.scratch(l.index)[:0], theirs.Data...), 0)
		})
		if err != nil {
			return err
		}
	}
	if err := g.tell(ctx, p, topicAccept, new(datapb.GroupNotice)); err != nil || f.size <= maxSmall {
		return err
	}
	// Only once the sender has a lane may this end take one, or each could hold what the other's peers wait for.
	offers, _ := chunkTopics(laneCount)
	if _, err := g.hear(ctx, p, offers); err != nil {
		return err
	}
	return g.withLane(ctx, g.staging.forReceives, p, func(l *lane) error { return l.stream(ctx, f.size, hop{receive: true, result: &f}) })
}

// stream makes the same hop with every chunk of a message.
func (l *lane) stream(ctx context.Context, size int64, h hop) error {
	if err := l.staging.share(); err != nil {
		return err
	}
	if h.forward { // An empty offer says that the sender has a lane.
		if err := l.tell(ctx, l.to, l.offers, new(datapb.GroupNotice)); err != nil {
			return err
		}
	}
	return l.travel(ctx, chain(size, 2, h).rounds(0, 1))
}
