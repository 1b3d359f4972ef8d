package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

const (
	// dialPatience is how long Dial waits for a head that may just be starting, and electionPatience for one that has no leader.
	dialPatience     = 2 * time.Second
	electionPatience = 10 * time.Second
	// answerTimeout bounds the question whether a head leads.
	answerTimeout = 6 * time.Second
	retryPause    = 50 * time.Millisecond
)

var errNoLeader = errors.New("it is up, but knows of no leader; a majority of the heads must run and reach each other")

// heads finds the leader, and keeps a channel to each head.
type heads struct {
	life   context.Context
	dialer mux.Dialer
	notice func(string)
	// searching is held by the one goroutine that asks around.
	searching chan struct{}

	mu        sync.Mutex
	addresses []string
	channels  map[string]*mux.Channel
	leader    *leader
	// complaint is why the last search failed.
	complaint error
}

type leader struct {
	*mux.Channel
	// heads lists all heads, as the leader knows them.
	heads []string
	// reign ends when the client gives up on this leader.
	reign context.Context
	end   context.CancelFunc
}

func newHeads(life context.Context, dialer mux.Dialer, addresses []string, notice func(string)) *heads {
	return &heads{
		life: life, dialer: dialer, notice: notice, searching: make(chan struct{}, 1),
		addresses: addresses, channels: map[string]*mux.Channel{},
	}
}

// ask makes one call to the leader.
func ask[In, Out any](ctx context.Context, c *Client, method func(pb.HeadClient, context.Context, In, ...grpc.CallOption) (Out, error), in In) (out Out, err error) {
	err = c.heads.do(ctx, func(ctx context.Context, to *leader) (err error) {
		out, err = method(pb.NewHeadClient(to), ctx, in)
		return err
	})
	return out, err
}

// do repeats call with each leader in turn, until one of them answers.
func (h *heads) do(ctx context.Context, call func(context.Context, *leader) error) error {
	ctx, cancel := within(ctx, h.life)
	defer cancel()
	for {
		to, err := h.await(ctx, true)
		if err != nil {
			return err
		}
		attempt, cancel := within(ctx, to.reign)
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
		pause(ctx, retryPause)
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

// await returns the leader. Unless it is patient, it gives up after a few seconds.
func (h *heads) await(ctx context.Context, patient bool) (*leader, error) {
	if to, _ := h.known(); to != nil {
		return to, nil
	}
	select {
	case h.searching <- struct{}{}:
		defer func() { <-h.searching }()
	case <-ctx.Done():
		return nil, h.givenUp(ctx)
	}
	explain := explainer{notice: h.notice}
	defer explain.stop()
	for start := time.Now(); ; {
		if to, _ := h.known(); to != nil {
			return to, nil
		}
		to, err := h.search(ctx)
		if to != nil {
			return to, nil
		}
		patience := dialPatience
		if errors.Is(err, errNoLeader) {
			patience = electionPatience
		}
		switch {
		case ctx.Err() != nil:
		case patient:
			explain.because(fmt.Sprintf("%v; trying again", err))
		case errors.Is(err, ErrWrongToken):
			return nil, err
		case time.Since(start) > patience:
			return nil, fmt.Errorf("%w; start a head, or set MUSTER_ADDRESS to one that runs", err)
		}
		if !pause(ctx, min(retryPause+time.Since(start)/10, 10*retryPause)) {
			return nil, h.givenUp(ctx)
		}
	}
}

func (h *heads) known() (*leader, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.leader, h.complaint
}

// givenUp is the error of a search that ctx has ended.
func (h *heads) givenUp(ctx context.Context) error {
	if _, complaint := h.known(); complaint != nil {
		return fmt.Errorf("%w (%w)", complaint, context.Cause(ctx))
	}
	return fmt.Errorf("%w: no head has answered (%w)", ErrUnreachable, context.Cause(ctx))
}

// search asks all heads at once, so that a silent one costs nothing.
func (h *heads) search(ctx context.Context) (*leader, error) {
	h.mu.Lock()
	addresses := slices.Clone(h.addresses)
	h.mu.Unlock()
	asking, found := context.WithTimeout(ctx, answerTimeout)
	defer found()
	var all sync.WaitGroup
	failures := make([]any, len(addresses))
	for i, address := range addresses {
		all.Go(func() {
			if err := h.try(asking, address); err != nil {
				failures[i] = fmt.Errorf("head %s: %w", address, err)
			} else {
				found()
			}
		})
	}
	all.Wait()

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.leader != nil || ctx.Err() != nil || slices.Contains(failures, nil) {
		return h.leader, ErrUnreachable
	}
	h.complaint = marked{fmt.Errorf("cannot reach the cluster: %w"+strings.Repeat("; %w", len(failures)-1), failures...), ErrUnreachable}
	for _, failure := range failures {
		if errors.Is(failure.(error), ErrWrongToken) {
			h.complaint = errors.Unwrap(failure.(error))
		}
	}
	return nil, h.complaint
}

// try makes a head the leader if it says that it is, and learns of other heads from its answer.
func (h *heads) try(ctx context.Context, address string) error {
	channel, err := h.channel(address)
	if err != nil {
		return err
	}
	cluster, err := pb.NewHeadClient(channel).Describe(ctx, &pb.Empty{})
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		if h.leader == nil {
			h.leader, h.complaint = &leader{Channel: channel, heads: cluster.Heads}, nil
			h.leader.reign, h.leader.end = context.WithCancel(h.life)
		}
		if len(cluster.Heads) > 1 {
			h.learn(cluster.Heads...)
		}
		return nil
	}
	s := status.Convert(err)
	for _, detail := range s.Details() {
		if redirect, ok := detail.(*pb.Redirect); ok && redirect.Leader != "" && redirect.Leader != address {
			h.learn(redirect.Leader)
			return fmt.Errorf("it follows %s", redirect.Leader)
		} else if ok {
			return errNoLeader
		}
	}
	switch {
	case s.Code() == codes.Unimplemented:
		return errors.New("it is a node, not a head")
	case channel.DialError() != nil:
		return channel.DialError()
	case s.Code() == codes.DeadlineExceeded:
		return errors.New("it does not answer")
	default:
		return errors.New(s.Message())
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
