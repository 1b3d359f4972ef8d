package bridge

import (
	"context"
	"iter"
)

// streamAhead bounds the items that are read before Python asks for them.
const streamAhead = 256

type stream struct {
	items chan any
	// err is set when items is closed.
	err error
}

func init() {
	Define("stream.next", func(call *Call, args struct{ Stream Ref[*stream] }) (any, error) {
		return args.Stream.Value.next(call.Ctx)
	})
}

// Stream returns a handle from which Python reads a sequence. It outlives the call, and ends at its first error.
func Stream[T any](call *Call, open func(ctx context.Context) iter.Seq2[T, error]) Handle {
	ctx, cancel := context.WithCancel(context.Background())
	s := &stream{items: make(chan any, streamAhead)}
	go func() {
		defer close(s.items)
		for item, err := range open(ctx) {
			if s.err = err; err != nil {
				return
			}
			s.items <- item
		}
	}()
	return call.Keep(s, func() error {
		cancel()
		for range s.items { //nolint:revive // It waits for the reader.
		}
		return nil
	})
}

// next returns the items that are there, or waits for one. An empty list is the end.
func (s *stream) next(ctx context.Context) ([]any, error) {
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case item, open := <-s.items:
		if !open {
			return []any{}, s.err
		}
		batch := []any{item}
		for range len(s.items) {
			batch = append(batch, <-s.items)
		}
		return batch, nil
	}
}
