package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

const retryPause = 50 * time.Millisecond

// heads finds the leader, and keeps a channel to each head.
type heads struct {
	life     context.Context
	dialer   mux.Dialer
	dialLink linkDialer
	voice
	// searching is held by the one goroutine that asks around.
	searching chan struct{}
	windows   windows

	mu        sync.Mutex
	addresses []string
	channels  map[string]*mux.Channel
	leader    *leader
	// doubted is the last leader, while a search finds out whether it still is. Its calls go on meanwhile.
	doubted *leader
	// complaint is why the last search failed.
	complaint error
}

type linkDialer func(ctx context.Context, address string) (*link.Link, error)

func newHeads(life context.Context, dialer mux.Dialer, dialLink linkDialer, addresses []string, voice voice) *heads {
	return &heads{
		life: life, dialer: dialer, dialLink: dialLink, voice: voice, searching: make(chan struct{}, 1), windows: newWindows(),
		addresses: addresses, channels: map[string]*mux.Channel{},
	}
}

type method[In, Out any] = func(pb.HeadClient, context.Context, In, ...grpc.CallOption) (Out, error)

// ask makes one call to the leader.
func ask[In, Out any](ctx context.Context, c *Client, method method[In, Out], in In) (out Out, err error) {
	leave, err := c.heads.enter(ctx, out)
	if err != nil {
		return out, err
	}
	defer leave()
	err = c.heads.request(ctx, func(ctx context.Context, to *leader) (err error) {
		out, err = method(pb.NewHeadClient(to), ctx, in)
		return err
	})
	return out, err
}

// gathered makes one call of a stream that ends by itself. If the leader is lost meanwhile, [ask] starts it afresh.
func gathered[In, Item any](open method[In, grpc.ServerStreamingClient[Item]]) method[In, []*Item] {
	return func(head pb.HeadClient, ctx context.Context, in In, options ...grpc.CallOption) (items []*Item, err error) {
		stream, err := open(head, ctx, in, options...)
		for err == nil {
			var item *Item
			if item, err = stream.Recv(); err == nil {
				items = append(items, item)
			}
		}
		if !errors.Is(err, io.EOF) {
			return nil, err
		}
		return items, nil
	}
}

// request is do for a call that a leader answers at once. One that does not may hang, or be
// cut off, and have a successor long before its connection fails. So the client then asks around.
func (h *heads) request(ctx context.Context, call func(context.Context, *leader) error) error {
	return h.do(ctx, func(ctx context.Context, to *leader) error {
		defer h.askAroundLater(ctx, to)()
		err := call(ctx, to)
		if ended(ctx, err) && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			h.doubt(to) // Or else a caller with short deadlines would never find out.
		}
		return err
	})
}

// askAroundLater looks for a leader's successor at intervals, until it is stopped. One that is found ends the leader's calls.
func (h *heads) askAroundLater(ctx context.Context, silent *leader) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	interval, done := cmp.Or(silent.linkTimeout/10, time.Second), make(chan struct{})
	first := time.AfterFunc(interval, func() {
		defer close(done)
		for again := ctx.Err() == nil; again && h.doubt(silent); again = timing.Pause(ctx, interval) {
			_, _ = h.await(ctx, true)
		}
	})
	return func() {
		if cancel(); !first.Stop() {
			<-done
		}
	}
}

// doubt makes the next call search for the leader, and reports whether any other head could be that.
func (h *heads) doubt(silent *leader) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.addresses) > 1 && h.leader == silent {
		h.leader, h.doubted = nil, silent
	}
	return len(h.addresses) > 1
}

// crown takes the head on a channel for the leader. The heads are locked.
func (h *heads) crown(address string, channel *mux.Channel, linkTimeout time.Duration) {
	former := h.doubted
	if h.doubted, h.complaint = nil, nil; former != nil {
		if former.Channel == channel && former.reign.Err() == nil {
			h.leader = former
			return
		}
		former.end()
	}
	h.leader = h.newLeader(address, channel, linkTimeout)
}

// do repeats call with each leader in turn, until one of them answers.
func (h *heads) do(ctx context.Context, call func(context.Context, *leader) error) error {
	ctx, cancel := timing.Within(ctx, h.life)
	defer cancel()
	for {
		to, err := h.await(ctx, true)
		if err != nil {
			return err
		}
		attempt, cancel := timing.Within(ctx, to.reign)
		err = call(attempt, to)
		cancel()
		switch code := status.Code(err); {
		case err == nil:
			return nil
		case ended(ctx, err):
			return context.Cause(ctx)
		case code != codes.Unavailable && (code != codes.Canceled || to.reign.Err() == nil):
			return fromStatus(err)
		}
		h.depose(to)
		timing.Pause(ctx, retryPause)
	}
}

// depose gives up on a leader, which sends all that waits on it in search of the next.
func (h *heads) depose(former *leader) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if former.end(); h.leader == former {
		h.leader = nil
	}
}

// ended reports whether a call failed because of its context. The server can notice a deadline a moment before the context does.
func ended(ctx context.Context, err error) bool {
	if _, has := ctx.Deadline(); has && status.Code(err) == codes.DeadlineExceeded {
		<-ctx.Done()
	}
	return ctx.Err() != nil
}

// keepCurrent learns of new heads from any that answers, so that even an idle client outlasts all those that it began with.
func (h *heads) keepCurrent() {
	for turn := 0; turn == 0 || timing.Pause(h.life, 10*retryPause); turn++ {
		h.mu.Lock()
		address := h.addresses[turn%len(h.addresses)]
		h.mu.Unlock()
		channel, err := h.channel(address)
		if err != nil {
			continue
		}
		stream, err := pb.NewHeadsClient(channel).WatchHeads(h.life, &pb.Empty{})
		for err == nil {
			var cluster *pb.Cluster
			if cluster, err = stream.Recv(); len(cluster.GetHeads()) > 1 {
				h.mu.Lock()
				h.learn(cluster.Heads...)
				h.mu.Unlock()
			}
		}
	}
}

func (h *heads) learn(addresses ...string) {
	for _, address := range addresses {
		if !slices.Contains(h.addresses, address) {
			h.addresses = append(h.addresses, address)
		}
	}
}

func (h *heads) channel(address string) (channel *mux.Channel, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		return nil, ErrClosed
	}
	if channel = h.channels[address]; channel == nil {
		if channel, err = h.dialer.Channel(address); err == nil {
			h.channels[address] = channel
		}
	}
	return channel, err
}

func (h *heads) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, channel := range h.channels {
		channel.Close()
	}
	clear(h.channels)
}
