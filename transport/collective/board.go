package collective

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/store"
)

// A board is the one key of a store under which rank 0 posts its address while its group forms.
type board struct {
	master, key string
	client      *store.Client
	counted     bool
}

// meetAt forms a group through the store at an address.
func meetAt(ctx context.Context, master string, endpoint transport.Endpoint, roster Roster) (*group, error) {
	b := &board{master: master, key: "muster/group/" + roster.Name}
	defer b.hangUp()
	if roster.Rank > 0 {
		roster.Leader = func(ctx context.Context) (transport.Address, error) { return b.read(ctx, nil) }
		return form(ctx, endpoint, roster)
	}

	posting, err := proto.Marshal(introduce(endpoint, roster))
	if err == nil {
		_, err = b.read(ctx, posting)
	}
	if err != nil {
		endpoint.Close()
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() { cancel(b.keep(ctx, endpoint, roster, posting)) })
	g, err := form(ctx, endpoint, roster)
	cancel(nil)
	keeper.Wait()
	b.takeDown(ctx)
	return g, err
}

// keep has the posting stay up, even if the store is replaced. It returns why the group cannot form.
func (b *board) keep(ctx context.Context, endpoint transport.Endpoint, roster Roster, posting []byte) error {
	for attempt := 0; pause(ctx, attempt); attempt++ {
		posted, err := b.read(ctx, posting)
		if err != nil {
			return err
		}
		if posted.Generation == endpoint.Address().Generation {
			continue
		}
		// Either an earlier rank 0 died as it formed its group, or there are two. The other then refuses this one.
		if link, err := endpoint.Dial(ctx, posted, formingService+roster.Name); err == nil {
			refusal := knock(ctx, link, introduce(endpoint, roster))
			link.Close()
			if refusal != nil {
				return refusal
			}
		}
		if err := b.use(ctx, func(c *store.Client) error { return c.Set(ctx, b.key, posting) }); err != nil {
			return err
		}
	}
	return nil
}

// knock returns how another rank 0 refuses this one, if it does.
func knock(ctx context.Context, link transport.Link, self *datapb.GroupMember) error {
	news := new(datapb.GroupForming)
	if send(ctx, link, self) == nil && receive(ctx, link, news) == nil && news.Failure != nil {
		return decodeFailure(news.Failure)
	}
	return nil
}

// read returns the address on the board. If there is none, it puts up the posting, or without one waits.
func (b *board) read(ctx context.Context, posting []byte) (transport.Address, error) {
	var posted []byte
	err := b.use(ctx, func(c *store.Client) (err error) {
		if posting == nil {
			posted, err = b.await(ctx, c)
		} else {
			posted, err = c.CompareSet(ctx, b.key, nil, posting)
		}
		return err
	})
	leader := new(datapb.GroupMember)
	if err == nil && proto.Unmarshal(posted, leader) != nil {
		err = fmt.Errorf("the store's key %q holds something else; give the group another Name", b.key)
	}
	return addressOf(leader), err
}

// await outlasts a posting that is taken down just as the wait for it ends, which reads as an empty one.
func (b *board) await(ctx context.Context, c *store.Client) ([]byte, error) {
	for attempt := 0; ; attempt++ {
		if posted, err := c.Get(ctx, b.key); err != nil || len(posted) > 0 {
			return posted, err
		}
		if !pause(ctx, attempt) {
			return nil, ended(ctx)
		}
	}
}

// takeDown is a courtesy: ranks get past an old posting, but more slowly if its machine is gone.
func (b *board) takeDown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hearsay)
	defer cancel()
	if b.client != nil {
		_, _ = b.client.Delete(ctx, b.key)
	}
}

// use outlasts a store that goes and comes again, as one does whose host leaves a group and forms the next.
func (b *board) use(ctx context.Context, call func(*store.Client) error) (err error) {
	for attempt := 0; ; attempt++ {
		if b.client == nil {
			if b.client, err = store.Dial(ctx, b.master); err != nil {
				return err
			}
		}
		if err = nil; !b.counted { // A store that torch hosts may wait for its ranks.
			err = b.client.Join(ctx)
			b.counted = err == nil
		}
		if err == nil {
			err = call(b.client)
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrLimit) {
			return err
		}
		if b.hangUp(); !pause(ctx, attempt) {
			return fmt.Errorf("%w: %w", err, ended(ctx))
		}
	}
}

func (b *board) hangUp() {
	if b.client != nil {
		b.client.Close()
		b.client = nil
	}
}
