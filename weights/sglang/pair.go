package sglang

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/transport/store"
)

// lastBytes is how long broadcasts have to finish after their sender has left the group.
const lastBytes = 5 * time.Second

// A pair is the group of a rank that loads and the instance's rank of that
// number, which is rank 0 in it and hosts its store at address.
type pair struct {
	name, address string

	client   *store.Client
	group    transport.Group
	watching sync.WaitGroup
}

// form ends with the barrier that the instance makes. Close the pair even if it fails.
func (p *pair) form(ctx context.Context, options nccl.Options) (err error) {
	if p.client, err = store.Dial(ctx, p.address); err != nil {
		return err
	}
	if p.group, err = nccl.JoinTorch(ctx, p.client, nccl.Foreign{Group: p.name, Rank: 1, Size: 2}, options); err != nil {
		return err
	}
	p.watching.Go(p.watch)
	return p.group.Barrier(ctx)
}

// watch takes the end of the store for that of the sender. NCCL need not notice
// that one has died, and the HTTP reply speaks only for TP rank 0.
func (p *pair) watch() {
	_ = p.client.Wait(context.Background(), "a key that is never set") // It ends with the connection.
	select {
	case <-p.group.Done():
	case <-time.After(lastBytes):
		p.group.Abort(fmt.Errorf("%w: the instance's rank at %s has died, or has sent all that it has", transport.ErrPeerLost, p.address))
	}
}

// close may be called again.
func (p *pair) close() {
	if p.group != nil {
		p.group.Close()
	}
	if p.client != nil {
		p.client.Close()
	}
	p.watching.Wait()
}
