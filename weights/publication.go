package weights

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// A Publication serves one rank's shards of a version until it is retired or
// closed, or its endpoint closes. It is safe for concurrent use.
//
// A version needs all of its ranks. Once any has retired it or died, no receiver can start.
type Publication struct {
	offer   Offer
	stock   *stock
	server  *server
	tracker tracker // Only rank 0's is asked.

	// Every receiver is linked to rank 0 while it is under way, and may yet turn to any
	// other rank. So rank 0 has a link to each, which it closes once it has drained.
	watching sync.WaitGroup
	leader   atomic.Pointer[transport.Link] // On other ranks, that link.

	opened  sync.Mutex // Held until cleanup is complete.
	cleanup []func()
	closed  atomic.Bool
}

// newPublication serves a stock, and calls release once it has stopped, even after an error.
func newPublication(s *stock, o options, release func()) (*Publication, error) {
	p := &Publication{stock: s, cleanup: []func(){s.summer.free, release}}
	if err := p.open(o); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Publication) open(o options) error {
	p.opened.Lock() // The endpoint may close, and call p.Close, at any moment.
	defer p.opened.Unlock()
	endpoint := p.stock.memory.endpoint
	server, err := newServer(p.stock.memory, o.machine, p.answer)
	if err != nil {
		return err
	}
	p.server = server
	stop, err := endpoint.Serve(leadService(server.self), p.follow)
	if err != nil {
		return err
	}
	p.cleanup = append(p.cleanup, stop)
	forget, err := endpoint.OnClose(func() { p.Close() })
	if err != nil {
		return err
	}
	p.cleanup = append(p.cleanup, forget)
	return nil
}

func (p *Publication) answer(_ context.Context, request *datapb.WeightsRequest) (*datapb.WeightsReply, error) {
	reply := new(datapb.WeightsReply)
	if join := request.GetJoin(); join != nil {
		reply.Parent = p.tracker.join(join)
	}
	for _, cut := range request.GetCuts().GetCuts() {
		sum, err := p.stock.sumOf(cut)
		if err != nil {
			return nil, err
		}
		reply.Checksums = append(reply.Checksums, sum)
	}
	return reply, nil
}

func leadService(rank *datapb.WeightsServer) string { return rank.Service + "/lead" }

// enlist links rank 0 to the others, and watches them. The caller is one of the server's users.
func (p *Publication) enlist(ctx context.Context, ranks []*datapb.WeightsServer) error {
	return each(ctx, ranks[1:], func(ctx context.Context, rank *datapb.WeightsServer) error {
		link, err := p.server.endpoint.Dial(ctx, addressOf(rank), leadService(rank))
		if err != nil {
			return err
		}
		if _, err := link.Receive(ctx); err != nil { // It follows from here on.
			link.Close()
			return err
		}
		p.watching.Go(func() {
			_, err := link.Receive(context.Background())
			if err == nil {
				p.server.refuse(ErrRetired)
			} else {
				p.server.refuse(lostRank(err))
			}
		})
		p.watching.Go(func() {
			<-p.server.drained
			link.Close()
		})
		return nil
	})
}

func lostRank(cause error) error { return fmt.Errorf("the version has lost a rank: %w", cause) }

// follow holds rank 0's link. Its end means that no receiver needs this rank any more, or that none can go on.
func (p *Publication) follow(link transport.Link) {
	if !p.leader.CompareAndSwap(nil, &link) {
		return
	}
	_ = link.Send(p.server.life, nil, transport.After{}) // It fails only in the cases below.
	select {
	case <-link.Done():
		p.server.refuse(lostRank(link.Err())) // Only a receiver that rank 0 has left behind can still hear this.
	case <-p.server.life.Done():
	}
}

// Offer returns what a receiver needs to get this version. It is the same on every rank.
func (p *Publication) Offer() Offer { return p.offer }

// Retire refuses new receivers, and waits for those under way to finish or be
// lost. If the context ends first, it cuts them off and names them. Either way,
// this rank's published memory may change once it returns.
func (p *Publication) Retire(ctx context.Context) error {
	defer p.Close()
	var leader transport.Link
	if link := p.leader.Load(); link != nil {
		leader = *link
		_ = leader.Send(ctx, nil, transport.After{}) // If the link has ended, follow knows.
	} else {
		p.server.refuse(ErrRetired)
	}
	select {
	case <-p.server.drained:
		return nil
	case <-ctx.Done():
	}
	users := p.server.refuse(ErrRetired)
	if leader != nil && leader.Err() == nil {
		users = append(users, "any that are linked to "+leader.Peer().String())
	}
	if len(users) == 0 {
		return nil
	}
	return fmt.Errorf("retire weights version %d: cut off %s: %w", p.offer.Version, strings.Join(users, ", "), ctx.Err())
}

// Close retires the version at once. Receivers that still need this rank fail. It may be called again.
func (p *Publication) Close() error {
	p.opened.Lock()
	defer p.opened.Unlock()
	p.server.close()
	p.watching.Wait()
	for _, clean := range p.cleanup {
		clean()
	}
	p.cleanup = nil
	p.closed.Store(true)
	return nil
}
