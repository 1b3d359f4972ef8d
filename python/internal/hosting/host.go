package hosting

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/link/codec"
	"github.com/muster/muster/internal/observe/logging"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/python/internal/pickled"
	_ "github.com/muster/muster/worker" // Sets attach.HostActor.
)

// host is the worker actor of a Python process. Python's threads fetch its calls, so Go never calls into Python.
type host struct {
	// dialect is the only type of request that this interpreter can read.
	dialect string
	// waiting has room for all that the mailbox admits.
	waiting chan *request
	ended   chan struct{}
	err     error // Set when ended is closed.
}

// request is a call to the actor.
type request struct {
	// Context is the scope of the blocking calls that its method makes. It ends only if the caller
	// gives up before the answer, since the method may leave work behind that is meant to go on.
	context.Context
	detach func() bool
	// call ends with the answer too.
	call   context.Context
	data   []byte
	answer func(*pb.Value, error)
}

// answering is the arguments of an operation whose payload answers a request.
type answering struct {
	Host    bridge.Ref[*host]
	Request bridge.Handle
	Raised  bool
}

func init() {
	bridge.DefineQuick("host.open", open)
	bridge.DefineQuick("host.answer", func(call *bridge.Call, args answering) (any, error) { return nil, answer(call, args) })
	bridge.DefineQuick("host.next", next)
	bridge.Define("host.abandoned", func(call *bridge.Call, args struct{ Request bridge.Handle }) (any, error) {
		if r, err := bridge.Lookup[*request](args.Request); err == nil {
			select {
			case <-r.call.Done():
			case <-call.Ctx.Done():
			}
		}
		return nil, nil
	})
}

func open(call *bridge.Call, args struct {
	Dialect, Failure string
	Mailbox          int
},
) (any, error) {
	h := &host{dialect: args.Dialect, waiting: make(chan *request, max(args.Mailbox, calls.DefaultMailbox)), ended: make(chan struct{})}
	setting := attach.From(call.Ctx)
	setting.Guest = &attach.Guest{Deliver: h.deliver}
	if args.Failure != "" {
		setting.Guest.Failure = errors.New(args.Failure)
	}
	ctx, stop := context.WithCancel(attach.With(context.Background(), setting))
	go func() {
		defer close(h.ended)
		h.err = attach.HostActor(ctx, logging.Warnings())
	}()
	return call.Keep(h, func() error {
		stop()
		<-h.ended
		return nil
	}), nil
}

func (h *host) deliver(ctx context.Context, value *pb.Value, answer func(*pb.Value, error)) {
	if value.GetType() != h.dialect {
		answer(nil, fmt.Errorf("it runs %s, and cannot read a call from %s", h.dialect, pickled.Caller(value)))
		return
	}
	select {
	case h.waiting <- &request{call: ctx, data: value.Data, answer: answer}:
	case <-ctx.Done():
		answer(nil, ctx.Err())
	}
}

func answer(call *bridge.Call, args answering) error {
	r, err := bridge.Lookup[*request](args.Request)
	if err != nil {
		return err
	}
	args.Request.Drop()
	r.detach()
	result := codec.Foreign{Type: pickled.Returned, Data: call.Payload}
	if args.Raised {
		result.Type = pickled.Raised
	}
	if err := r.call.Err(); args.Raised && err != nil { // That is the likely cause, and the caller knows it better.
		r.answer(nil, err)
	} else {
		r.answer(codec.Encode(result))
	}
	return nil
}

// next answers one request, if it is given one, and returns the next: eight bytes of handle, then its pickle.
// While requests are waiting, it wakes no other thread.
func next(call *bridge.Call, args answering) (any, error) {
	if args.Request != 0 {
		if err := answer(call, args); err != nil {
			return nil, err
		}
	}
	h := args.Host.Value
	select {
	case r := <-h.waiting:
		if r.wanted() {
			return r.handOver(), nil
		}
	default:
	}
	return bridge.Later(func() (any, error) {
		for {
			select {
			case r := <-h.waiting:
				if r.wanted() {
					return r.handOver(), nil
				}
			case <-h.ended:
				return nil, &bridge.Error{Err: cmp.Or(h.err, bridge.ErrClosed), Kind: bridge.Closed}
			case <-call.Ctx.Done():
				return nil, context.Cause(call.Ctx)
			}
		}
	}), nil
}

// wanted answers a request whose caller has given up, so that it never runs.
func (r *request) wanted() bool {
	err := r.call.Err()
	if err != nil {
		r.answer(nil, err)
	}
	return err == nil
}

func (r *request) handOver() bridge.Bytes {
	scope, cancel := context.WithCancel(context.Background())
	r.Context, r.detach = scope, context.AfterFunc(r.call, cancel)
	return append(binary.LittleEndian.AppendUint64(make([]byte, 0, 8+len(r.data)), uint64(bridge.Keep(r, nil))), r.data...)
}
