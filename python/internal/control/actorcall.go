package control

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/link/codec"
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/python/internal/pickled"
)

type callArgs struct {
	Spawn   bridge.Ref[client.Actors]
	Ranks   []int
	Dialect string
	// Sizes cuts the payload into a request for each rank. Without it, all get the whole.
	Sizes []int
}

func init() {
	bridge.DefineQuick("actor.call", callOne)
	bridge.DefineQuick("actor.call_all", callAll)
	bridge.DefineQuick("actor.sent", func(call *bridge.Call, args callArgs) (any, error) {
		turns := takeTurns(pick(args.Spawn.Value, args.Ranks))
		return bridge.Later(func() (_ any, err error) {
			for _, t := range turns {
				err = cmp.Or(t.await(call.Ctx), err)
				t.pass()
			}
			return nil, err
		}), nil
	})
}

func callOne(call *bridge.Call, args callArgs) (any, error) {
	t := takeTurns(pick(args.Spawn.Value, args.Ranks))[0]
	return bridge.Later(func() (any, error) {
		result, err := t.call(call.Ctx, codec.Foreign{Type: args.Dialect, Data: call.Payload})
		call.Payload = nil // The future may be kept for long.
		return bridge.Bytes(result), err
	}), nil
}

// callAll returns each result behind four bytes of its size. The first failure cancels the other calls.
func callAll(call *bridge.Call, args callArgs) (any, error) {
	turns := takeTurns(pick(args.Spawn.Value, args.Ranks))
	return bridge.Later(func() (any, error) {
		results, rest := make([][]byte, len(turns)), call.Payload
		call.Payload = nil
		group, ctx := errgroup.WithContext(call.Ctx)
		for i, t := range turns {
			request := codec.Foreign{Type: args.Dialect, Data: rest}
			if args.Sizes != nil {
				request.Data, rest = rest[:args.Sizes[i]], rest[args.Sizes[i]:]
			}
			group.Go(func() (err error) {
				results[i], err = t.call(ctx, request)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		var all bridge.Bytes
		for _, result := range results {
			all = append(binary.LittleEndian.AppendUint32(all, uint32(len(result))), result...)
		}
		return all, nil
	}), nil
}

// A turn keeps a call in the order in which Python made it. client.Start would do that, but it
// waits while an actor restarts or its mailbox is full, and a future must be returned at once.
type turn struct {
	actor *client.Actor
	// before is closed when the earlier calls have been sent, and sent when this one has too.
	before, sent chan struct{}
}

// lastTurns holds the sent of the latest turn for each actor with unsent calls.
var (
	turnsLock sync.Mutex
	lastTurns = map[*client.Actor]chan struct{}{}
)

// takeTurns takes all at once, so that every rank sees two threads' calls in the same order, as collectives need.
func takeTurns(actors client.Actors) []turn {
	turnsLock.Lock()
	defer turnsLock.Unlock()
	turns := make([]turn, len(actors))
	for i, actor := range actors {
		turns[i] = turn{actor, lastTurns[actor], make(chan struct{})}
		lastTurns[actor] = turns[i].sent
	}
	return turns
}

func (t *turn) await(ctx context.Context) error {
	if t.before == nil {
		return nil
	}
	select {
	case <-t.before:
		t.before = nil
		return nil
	case <-ctx.Done():
		return t.failure(fmt.Errorf("earlier calls still wait to be sent (%w)", context.Cause(ctx)))
	}
}

// pass lets the next call go, once the earlier ones have.
func (t *turn) pass() {
	if before := t.before; before != nil {
		rest := turn{actor: t.actor, sent: t.sent}
		go func() {
			<-before
			rest.pass()
		}()
		return
	}
	close(t.sent)
	turnsLock.Lock()
	defer turnsLock.Unlock()
	if lastTurns[t.actor] == t.sent {
		delete(lastTurns, t.actor)
	}
}

func (t *turn) call(ctx context.Context, request codec.Foreign) ([]byte, error) {
	if err := t.await(ctx); err != nil {
		t.pass()
		return nil, err
	}
	pending := client.Start[codec.Foreign](ctx, t.actor, request)
	t.pass()
	result, err := pending.Wait(ctx)
	if err != nil || result.Type == pickled.Returned {
		return result.Data, err
	}
	var raised pickled.Failure
	if err := json.Unmarshal(result.Data, &raised); err != nil {
		return nil, t.failure(fmt.Errorf("its answer, a %s, cannot be read: %w", result.Type, err))
	}
	return nil, &bridge.Error{
		Err: t.failure(fmt.Errorf("%s\n\n%s", raised.Summary, raised.Traceback)), Kind: bridge.Actor, Code: "raised",
		Attributes: map[string]any{"traceback": raised.Traceback, "_pickle": raised.Pickle},
	}
}

func (t *turn) failure(err error) error {
	return &client.ActorError{Role: t.actor.Role(), Rank: t.actor.Rank(), Node: t.actor.Node(), Err: err}
}
