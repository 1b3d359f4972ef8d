package weights

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// maxMessage bounds the size that a peer may claim for a manifest, or the like.
const maxMessage = 1 << 30

// A peer is a receiver's link to a [server]. It is safe for concurrent use, and its errors name the server.
type peer struct {
	transport.Link
	endpoint transport.Endpoint
	greeting datapb.WeightsGreeting
	listened chan struct{}

	mu      sync.Mutex
	last    uint32
	waiting map[uint32]chan *datapb.WeightsReply
}

func dial(ctx context.Context, endpoint transport.Endpoint, address transport.Address, service string) (*peer, error) {
	link, err := endpoint.Dial(ctx, address, service)
	if errors.Is(err, transport.ErrNoService) {
		return nil, &transport.PeerError{Peer: address, Err: ErrRetired}
	} else if err != nil {
		return nil, err
	}
	p := &peer{Link: link, endpoint: endpoint, listened: make(chan struct{}), waiting: map[uint32]chan *datapb.WeightsReply{}}
	if err = receive(ctx, link, &p.greeting); err == nil {
		err = p.blame(errorOf(p.greeting.Failure))
	}
	if err != nil {
		link.Close()
		return nil, err
	}
	go p.listen()
	return p, nil
}

func (p *peer) close() {
	p.Close()
	<-p.listened
}

func (p *peer) listen() {
	defer close(p.listened)
	defer p.Close()
	for {
		reply := new(datapb.WeightsReply)
		if receive(context.Background(), p, reply) != nil {
			return
		}
		p.mu.Lock()
		if waiter := p.waiting[reply.Tag]; waiter != nil {
			waiter <- reply
			delete(p.waiting, reply.Tag)
		}
		p.mu.Unlock()
	}
}

func (p *peer) ask(ctx context.Context, request *datapb.WeightsRequest) (*datapb.WeightsReply, error) {
	waiter := make(chan *datapb.WeightsReply, 1)
	p.mu.Lock()
	p.last++
	request.Tag, p.waiting[p.last] = p.last, waiter
	p.mu.Unlock()
	if err := send(ctx, p, request); err != nil {
		return nil, err
	}
	select {
	case reply := <-waiter:
		return reply, p.blame(errorOf(reply.Failure))
	case <-p.listened:
		return nil, p.Err()
	case <-ctx.Done():
		return nil, p.blame(fmt.Errorf("wait for its answer: %w", ctx.Err()))
	}
}

// askSums makes a request that is answered with so many checksums.
func (p *peer) askSums(ctx context.Context, request *datapb.WeightsRequest, count int) ([]uint64, error) {
	reply, err := p.ask(ctx, request)
	if err == nil && len(reply.Checksums) != count {
		err = p.blame(fmt.Errorf("it sent %d checksums for %d chunks", len(reply.Checksums), count))
	}
	return reply.GetChecksums(), err
}

// readShown reads the message that the server shows.
func (p *peer) readShown(ctx context.Context, message proto.Message) error {
	if p.greeting.Size < 0 || p.greeting.Size > maxMessage {
		return p.blame(fmt.Errorf("its manifest has %d bytes; the limit is %d", p.greeting.Size, maxMessage))
	}
	encoded := make([]byte, p.greeting.Size)
	region, err := p.endpoint.Register(transport.Memory{Host: encoded})
	if err != nil {
		return err
	}
	defer p.endpoint.Deregister(region)
	whole := transport.Piece{Local: region, Remote: transport.Region(p.greeting.Region), Length: p.greeting.Size}
	if err := p.Read(ctx, []transport.Piece{whole}, transport.After{}); err != nil {
		return err
	}
	if xxh3.Hash(encoded) != p.greeting.Checksum {
		return p.blame(fmt.Errorf("%w in the manifest", ErrChecksum))
	}
	return p.blame(proto.Unmarshal(encoded, message))
}

func (p *peer) blame(err error) error {
	if err == nil {
		return nil
	}
	return &transport.PeerError{Peer: p.Peer(), Err: err}
}

func send(ctx context.Context, link transport.Link, message proto.Message) error {
	notice, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return link.Send(ctx, notice, transport.After{})
}

func receive(ctx context.Context, link transport.Link, message proto.Message) error {
	notice, err := link.Receive(ctx)
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(notice, message); err != nil {
		return &transport.PeerError{Peer: link.Peer(), Err: err}
	}
	return nil
}
