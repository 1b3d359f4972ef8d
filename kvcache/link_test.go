package kvcache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/transport"
)

// A watched context tells when a call first waits on it.
type watched struct {
	context.Context
	waits func()
}

func (c watched) Done() <-chan struct{} {
	c.waits()
	return c.Context.Done()
}

// linkBehind starts Link calls, and returns once each of them is waiting.
func (r *rank) linkBehind(to *rank, calls int) <-chan error {
	results := make(chan error, calls)
	var waiting sync.WaitGroup
	waiting.Add(calls)
	for range calls {
		go func() {
			results <- errorOf(r.engine.Link(watched{r.t.Context(), sync.OnceFunc(waiting.Done)}, to.engine.Self()))
		}()
	}
	waiting.Wait()
	return results
}

// stallFirstDial starts a Link whose dial waits for its outcome, and counts all the rank's dials.
func (r *rank) stallFirstDial(ctx context.Context, to *rank, outcome <-chan error) (result <-chan error, dials *atomic.Int32) {
	dials = new(atomic.Int32)
	dialling, linked := make(chan struct{}), make(chan error, 1)
	r.beforeDial = func(context.Context) error {
		if dials.Add(1) > 1 {
			return nil
		}
		close(dialling)
		return <-outcome
	}
	go func() { linked <- errorOf(r.engine.Link(ctx, to.engine.Self())) }()
	<-dialling
	return linked, dials
}

func TestABurstOfFirstRequestsSharesOneDial(t *testing.T) {
	for _, want := range []error{nil, transport.ErrPeerLost} {
		prefill, decode := newPair(t)
		outcome := make(chan error)
		first, dials := prefill.stallFirstDial(t.Context(), decode, outcome)
		others := prefill.linkBehind(decode, 3)
		outcome <- want
		for _, err := range []error{<-first, <-others, <-others, <-others} {
			if !errors.Is(err, want) {
				t.Errorf("got %v; want %v", err, want)
			}
		}
		if dials.Load() != 1 {
			t.Errorf("%d dials for one peer", dials.Load())
		}
	}
}

func TestCallersOfASharedDialKeepTheirOwnContexts(t *testing.T) {
	prefill, decode := newPair(t)
	ctx, cancel := context.WithCancel(t.Context())
	outcome := make(chan error)
	first, _ := prefill.stallFirstDial(ctx, decode, outcome)
	patient := prefill.linkBehind(decode, 1)
	cancel()
	wantError(t, errorOf(prefill.engine.Link(ctx, decode.engine.Self())), context.Canceled, "decode-0")
	outcome <- ctx.Err()
	wantError(t, <-first, context.Canceled)
	check(<-patient)
}
