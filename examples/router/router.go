package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/client"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/worker"
)

const (
	maxAttempts = 4
	// patience bounds one attempt, and the wait for blocks to come back.
	patience = 30 * time.Second
)

// A router hands each request to one worker of each pool. It knows no
// address, and no cache passes through it: it only tells the two of each other.
type router struct {
	mu    sync.Mutex
	pools map[kvcache.Role]client.Actors
	turn  int
	// arrived counts requests by where and how they arrived, and retried counts attempts by why they failed.
	arrived, retried map[string]int
}

func newRouter(prefill, decode client.Actors) *router {
	return &router{
		pools:   map[kvcache.Role]client.Actors{kvcache.Prefill: prefill, kvcache.Decode: decode},
		arrived: map[string]int{}, retried: map[string]int{},
	}
}

// serve returns once a request has arrived whole, on whichever workers are left.
func (r *router) serve(ctx context.Context, id string) error {
	for attempt := 1; ; attempt++ {
		prefill, decode, err := r.pick()
		if err != nil {
			return fmt.Errorf("%s is lost: %w", id, err)
		}
		// Each attempt has an id of its own, since the last may still be winding down.
		decoded, err := handOver(ctx, fmt.Sprint(id, ".", attempt), prefill, decode)
		switch {
		case err == nil && decoded.Wrong != "":
			return fmt.Errorf("%v: %s", decode, decoded.Wrong)
		case err == nil:
			r.count(r.arrived, fmt.Sprintf("at %v, over %s", decode, decoded.Backend))
			return nil
		case attempt == maxAttempts || ctx.Err() != nil:
			return fmt.Errorf("%s is lost: %w", id, err)
		}
		// Either end may be the first to report the other's death, so ask both.
		for _, a := range []*client.Actor{prefill, decode} {
			if _, cause := client.Call[struct{}](ctx, a, Ping{}); lost(cause) {
				r.remove(a)
				err = cause
			}
		}
		r.count(r.retried, err.Error())
	}
}

// handOver makes one attempt. If either end fails, the other is cancelled, and frees its blocks.
func handOver(ctx context.Context, id string, prefill, decode *client.Actor) (decoded Decoded, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ends, ctx := errgroup.WithContext(ctx)
	ends.Go(func() error {
		_, err := client.Call[struct{}](ctx, prefill, Prefill{ID: id, To: peer(decode)})
		return err
	})
	ends.Go(func() (err error) {
		decoded, err = client.Call[Decoded](ctx, decode, Decode{ID: id, From: peer(prefill)})
		return err
	})
	err = ends.Wait()
	return decoded, err
}

// peer is what other workers call an actor. Its kind stays the same when its engine's role changes.
func peer(a *client.Actor) worker.Peer { return worker.Peer{Role: a.Role(), Rank: a.Rank()} }

func lost(err error) bool { return errors.Is(err, client.ErrActorLost) }

// switchRole moves a worker to another pool. A request that reaches it too late for its old role is retried.
func (r *router) switchRole(ctx context.Context, a *client.Actor, role kvcache.Role) error {
	r.remove(a)
	if _, err := client.Call[struct{}](ctx, a, Switch{role}); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pools[role] = append(r.pools[role], a)
	return nil
}

// audit fails unless every worker has all of its blocks back.
func (r *router) audit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := client.CallAll[struct{}](ctx, slices.Concat(r.pool(kvcache.Prefill), r.pool(kvcache.Decode)), Audit{})
	return err
}

// pick goes through all pairs in turn.
func (r *router) pick() (prefill, decode *client.Actor, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p, d := r.pools[kvcache.Prefill], r.pools[kvcache.Decode]
	if len(p) == 0 || len(d) == 0 {
		return nil, nil, fmt.Errorf("%d prefill and %d decode workers are left", len(p), len(d))
	}
	r.turn++
	return p[r.turn/len(d)%len(p)], d[r.turn%len(d)], nil
}

func (r *router) pool(role kvcache.Role) client.Actors {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.pools[role])
}

func (r *router) remove(a *client.Actor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for role, pool := range r.pools {
		r.pools[role] = slices.DeleteFunc(pool, func(other *client.Actor) bool { return other == a })
	}
}

func (r *router) count(tally map[string]int, what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tally[what]++
}

func (r *router) account(out io.Writer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	show := func(title string, tally map[string]int) {
		total, lines := 0, ""
		for _, what := range slices.Sorted(maps.Keys(tally)) {
			total += tally[what]
			lines += fmt.Sprintf("%6d %s\n", tally[what], what)
		}
		fmt.Fprintf(out, "%s: %d\n%s", title, total, lines)
	}
	show("requests that arrived with every byte right", r.arrived)
	show("retries", r.retried)
}
