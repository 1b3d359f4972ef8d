package kvcache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/kvcache"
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

// Each link finds out by itself that a peer was silent, so the second may end well after the first.
func TestARequestAfterALostLinkDoesNotFailWithItsTwin(t *testing.T) {
	for name, twinEnds := range map[string]bool{"the twin ends too": true, "the twin stands": false} {
		t.Run(name, func(t *testing.T) {
			prefill, decode := newPair(t)
			greetedOn := make(chan transport.Link, 2)
			var doomed atomic.Value
			prefill.beforeSend = func(carrier transport.Link) error {
				select {
				case greetedOn <- carrier:
				default:
				}
				if doomed.Load() == carrier {
					return transport.ErrPeerLost
				}
				return nil
			}
			prefill.dialAtOnce(decode)
			twin, lost := <-greetedOn, <-greetedOn
			if twinEnds {
				doomed.Store(twin)
			}
			lost.Close()

			var failed atomic.Bool
			push := inBackground(func() (*kvcache.Departure, error) {
				defer failed.Store(true) // Nothing expects it yet.
				return prefill.tryPush("again", decode, 0)
			})
			testkit.Eventually(t, "the push has begun", func() bool { return prefill.cache.Held() > 0 || failed.Load() })
			if prefill.settle(decode); failed.Load() {
				t.Fatal(errorOf(push()))
			}
			arrival := must(decode.tryExpect("again", prefill, 1))
			must(writeAll(must(push())).Wait(t.Context()))
			must(arrival.Wait(t.Context()))
			if err := twin.Err(); err != nil && !twinEnds {
				t.Errorf("a sound link was ended: %v", err)
			}
		})
	}
}

// dialAtOnce leaves two ranks with two links. This rank's own is the first that it greets on, and the last to be whole.
func (r *rank) dialAtOnce(other *rank) {
	var ours, theirs atomic.Int32
	greeted, crossed := make(chan struct{}), make(chan struct{})
	r.beforeReceive = func(context.Context) error {
		ours.Add(1)
		return nil
	}
	other.beforeReceive = func(context.Context) error {
		if theirs.Add(1) == 1 {
			close(greeted)
			<-crossed
		}
		return nil
	}
	linked := r.linkBehind(other, 1)
	<-greeted
	testkit.Eventually(r.t, "it waits for an answer to its greeting", func() bool { return ours.Load() == 1 })
	must(other.engine.Link(r.t.Context(), r.engine.Self()))
	close(crossed)
	check(<-linked)
	testkit.Eventually(r.t, "it has had two greetings, and waits on both links", func() bool { return ours.Load() == 4 })
}
