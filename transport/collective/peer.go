package collective

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

const (
	peerService = "muster.group/1"
	// linger bounds the wait for a peer to take a last notice.
	linger = 5 * time.Second
)

// A topic is one queue of notices from a peer.
type topic uint32

const (
	topicTree   topic = iota
	topicSend         // The peer has begun to send a message.
	topicAccept       // The peer accepts one, and has it if it is small.
	// Each lane of the ring, and the messages, have two topics from here on; see chunkTopics.
	topicChunks
	topics = topicChunks + 2*(laneCount+1)

	// queueLength is more than any algorithm lets a peer run ahead.
	queueLength = 2 * slotsPerLane
)

// A peer is another rank. It is linked at the start if it is a neighbour in the tree or
// the ring, and otherwise for the first message. If both dial at once, there are two links.
type peer struct {
	rank    int
	queues  [topics]chan *datapb.GroupNotice
	gone    chan struct{} // Closed when it has said its last on every link.
	dialing sync.Mutex

	// These are guarded by the group's mutex.
	link            transport.Link // The first, which carries all that this rank says. It is set once.
	links           int
	sends, receives uint64 // Messages, of the calls begun so far.
}

// mapped reports whether the two ranks map each other's slots.
func (p *peer) mapped() bool { return p.link.Backend() == "shm" }

// countMapped counts a chunk that is copied straight from a slot, which the link does not see.
func (p *peer) countMapped(sent bool, chunk place) {
	if link, ok := p.link.(meter.Bypassed); ok {
		link.CountBypass(sent, int64(len(chunk.bytes)))
	}
}

func (g *group) peerLocked(rank int) *peer {
	p := g.peers[rank]
	if p == nil {
		p = &peer{rank: rank, gone: make(chan struct{})}
		for i := range p.queues {
			p.queues[i] = make(chan *datapb.GroupNotice, queueLength)
		}
		g.peers[rank] = p
	}
	return p
}

func (g *group) linksLocked() (links []transport.Link) {
	for _, p := range g.peers {
		if p.link != nil {
			links = append(links, p.link)
		}
	}
	return links
}

// linked returns a peer, and whether it has a link.
func (g *group) linked(rank int) (*peer, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.peerLocked(rank)
	return p, p.link != nil
}

// neighbour returns a peer that was linked when the group formed.
func (g *group) neighbour(rank int) *peer {
	p, _ := g.linked(rank)
	return p
}

// reach returns a peer that has a link.
func (g *group) reach(ctx context.Context, rank int) (*peer, error) {
	p := g.neighbour(rank)
	p.dialing.Lock()
	defer p.dialing.Unlock()
	if _, ok := g.linked(rank); ok {
		return p, nil
	}
	link, err := g.endpoint.Dial(ctx, g.addresses[rank], peerService)
	if err != nil {
		return nil, g.suspect(ctx, p, err)
	}
	// The answer shows that the peer counts this link, so that its last notice on another is not taken for the end.
	if err = send(ctx, link, &datapb.GroupMember{Rank: int32(g.rank)}); err == nil {
		_, err = link.Receive(ctx)
	}
	if err == nil && g.attach(rank, link) != nil {
		go g.listen(p, link)
		return p, nil
	}
	link.Close()
	return nil, g.suspect(ctx, p, err)
}

// answer serves a link that a peer has dialled.
func (g *group) answer(link transport.Link) {
	member := new(datapb.GroupMember)
	if receive(g.life, link, member) != nil || member.Rank < 0 || int(member.Rank) >= g.size {
		return
	}
	// Nothing else may be sent ahead of the answer, and the peer may speak as soon as it has that.
	g.mu.Lock()
	p := g.attachLocked(int(member.Rank), link)
	if p != nil {
		_ = link.Send(context.Background(), nil, transport.After{}) // A link's first notice never waits.
	}
	g.mu.Unlock()
	if p != nil {
		g.listen(p, link)
	}
}

func (g *group) attach(rank int, link transport.Link) *peer {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.attachLocked(rank, link)
}

// attachLocked counts a link, which the caller must then listen to. It returns nil if either rank is done with the group.
func (g *group) attachLocked(rank int, link transport.Link) *peer {
	p := g.peerLocked(rank)
	if g.life.Err() != nil || p.link != nil && p.links == 0 {
		return nil
	}
	if p.link == nil {
		p.link = link
	}
	p.links++
	g.links++
	g.running.Add(1)
	return p
}

// listen reads a link until either rank is done with the group, and closes it.
func (g *group) listen(p *peer, link transport.Link) {
	defer g.running.Done()
	if err := g.sort(p, link); g.life.Err() == nil && errors.Is(err, transport.ErrClosed) {
		g.Abort(fmt.Errorf("its endpoint was %w", transport.ErrClosed))
	} else if err != nil {
		g.fail(g.blame(p.rank, err))
		g.sayFarewell(link)
	}
	link.Close()

	g.mu.Lock()
	defer g.mu.Unlock()
	if p.links--; p.links == 0 {
		close(p.gone)
	}
	if g.links--; g.links == 0 && g.life.Err() != nil {
		close(g.told)
	}
}

// sort hands each notice to whoever waits for it. It returns nil after the peer's last.
func (g *group) sort(p *peer, link transport.Link) error {
	for {
		notice := new(datapb.GroupNotice)
		if err := receive(g.life, link, notice); err != nil {
			return err
		} else if err := g.checkNotice(notice); err != nil {
			return err
		}
		switch {
		case notice.Failure != nil:
			g.failLater(notice.Failure)
		case notice.Leave != nil:
			g.noteLeave(notice.Leave)
		case notice.Probe != nil:
			g.queueProbe(probe{p, notice.Probe})
		default:
			select {
			case p.queues[notice.Topic] <- notice:
			default:
				return breach("too many notices of topic %d", notice.Topic)
			}
		}
		if notice.Last {
			return nil
		}
	}
}

// sayFarewell waits for the peer to close the link, or to say its own, since notices in flight end with a link.
func (g *group) sayFarewell(link transport.Link) {
	ctx, cancel := context.WithTimeout(context.Background(), linger)
	defer cancel()
	err := send(ctx, link, g.farewell)
	for notice := new(datapb.GroupNotice); err == nil && !notice.Last; {
		err = receive(ctx, link, notice)
	}
}

// tell does not report a link that has ended: the next wait for the peer does, with the true cause.
func (g *group) tell(ctx context.Context, p *peer, about topic, notice *datapb.GroupNotice) error {
	notice.Topic = uint32(about)
	if err := send(ctx, p.link, notice); err != nil && p.link.Err() == nil {
		return fmt.Errorf("telling rank %d: %w", p.rank, err)
	}
	return nil
}

// hear waits for a peer's next notice on a topic. One that has arrived comes before any error.
func (g *group) hear(ctx context.Context, p *peer, about topic) (*datapb.GroupNotice, error) {
	select {
	case notice := <-p.queues[about]:
		return notice, nil
	case <-p.gone:
	case <-ctx.Done():
	}
	switch {
	case len(p.queues[about]) > 0:
		return <-p.queues[about], nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("waiting for rank %d: %w", p.rank, ctx.Err())
	}
	return nil, g.blame(p.rank, errLeft)
}

var encodings = sync.Pool{New: func() any { return new([]byte) }}

func send(ctx context.Context, link transport.Link, message proto.Message) (err error) {
	encoded := encodings.Get().(*[]byte)
	defer encodings.Put(encoded)
	if *encoded, err = (proto.MarshalOptions{}).MarshalAppend((*encoded)[:0], message); err != nil {
		return err
	}
	return link.Send(ctx, *encoded, transport.After{})
}

func receive(ctx context.Context, link transport.Link, message proto.Message) error {
	encoded, err := link.Receive(ctx)
	if err != nil {
		return err
	}
	return proto.Unmarshal(encoded, message)
}
