package sglang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	defaultTimeout = 10 * time.Minute
	// lastWords is how long a server has to say why its side of a collective broke.
	lastWords = time.Second
)

// beside makes HTTP calls that return only once a collective is done, and runs that collective.
// A failure of either ends the other, and it returns when both have ended.
func beside(ctx context.Context, calls, collective func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	answered := make(chan error, 1)
	go func() {
		err := calls(ctx)
		if err != nil {
			cancel(err)
		}
		answered <- err
	}()
	broken := collective(ctx)
	if broken == nil {
		return <-answered
	}
	first := ctx.Err() == nil
	defer time.AfterFunc(lastWords, func() { cancel(broken) }).Stop()
	answer := <-answered
	switch {
	case !first || errors.Is(answer, broken):
		return cmp.Or(answer, broken)
	case answer != nil:
		return fmt.Errorf("%w; and in the group: %w", answer, broken)
	}
	return broken
}

// onEach calls do for all servers at once. The first failure ends the other calls.
func onEach(ctx context.Context, servers []*server, do func(context.Context, int, *server) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	for i, s := range servers {
		calls.Go(func() error { return do(ctx, i, s) })
	}
	return calls.Wait()
}

// postToEach makes one call to all servers.
func postToEach(ctx context.Context, servers []*server, route string, request fields) error {
	return onEach(ctx, servers, func(ctx context.Context, _ int, s *server) error { return s.post(ctx, route, request, nil) })
}

// within bounds one exported call by the Timeout of its config.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	timeout = cmp.Or(timeout, defaultTimeout)
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not done within the Timeout of %v: %w", timeout, context.DeadlineExceeded))
}
