package data

import (
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
)

func init() {
	bridge.DefineQuick("share.open", func(call *bridge.Call, args batch) (any, error) {
		return args.Streams.then(call, func(after transport.After) (any, error) { return openShare(call, args, after) })
	})
	bridge.DefineQuick("share.read", func(call *bridge.Call, args shareRead) (any, error) {
		return args.Streams.then(call, func(after transport.After) (any, error) {
			err := args.read(call, after)
			if errors.Is(err, transport.ErrNoService) || errors.Is(err, transport.ErrStale) {
				err = fmt.Errorf("it has been closed: %w", err)
			}
			if err != nil {
				return nil, bridge.OrElse(fmt.Errorf("read a share: %w", respelt.Of(err)), bridge.Transfer)
			}
			return nil, nil
		})
	})
}

// A batch is tensors of this process, on either side of a share.
type batch struct {
	Endpoint endpointRef `json:"endpoint"`
	Tensors  []tensor    `json:"tensors"`
	Streams  streams     `json:"streams"`
}

// register returns a region for each tensor, which is zero for an empty one.
func (b batch) register() (regions []transport.Region, deregister func(), err error) {
	regions = make([]transport.Region, len(b.Tensors))
	deregister = func() {
		for _, region := range regions {
			if region != 0 {
				b.Endpoint.Value.Deregister(region)
			}
		}
	}
	all, err := memories(b.Tensors)
	for i := 0; i < len(all) && err == nil; i++ {
		if all[i].Size() > 0 {
			if regions[i], err = b.Endpoint.Value.Register(all[i]); err != nil {
				err = bridge.OrElse(b.Tensors[i].failed(err), bridge.Invalid)
				deregister()
			}
		}
	}
	return regions, deregister, err
}

func openShare(call *bridge.Call, b batch, after transport.After) (any, error) {
	if err := cuda.Await(call.Ctx, after); err != nil {
		return nil, bridge.OrElse(err, bridge.Transfer)
	}
	regions, deregister, err := b.register()
	if err != nil {
		return nil, err
	}
	service := "share/" + rand.Text()
	stop, err := b.Endpoint.Value.Serve(service, func(link transport.Link) { <-link.Done() })
	if err != nil {
		deregister()
		return nil, err
	}
	handle := call.Keep(nil, func() error {
		stop()
		deregister()
		return nil
	})
	return map[string]any{"handle": handle, "service": service, "regions": regions}, nil
}

type shareRead struct {
	batch
	Source  address            `json:"source"`
	Service string             `json:"service"`
	Regions []transport.Region `json:"regions"`
}

func (r shareRead) read(call *bridge.Call, after transport.After) error {
	local, deregister, err := r.register()
	if err != nil {
		return err
	}
	defer deregister()
	link, err := r.Endpoint.Value.Dial(call.Ctx, transport.Address(r.Source), r.Service)
	if err != nil {
		return err
	}
	defer link.Close()
	var pieces []transport.Piece
	for i, t := range r.Tensors {
		if t.Size > 0 {
			pieces = append(pieces, transport.Piece{Local: local[i], Remote: r.Regions[i], Length: t.Size})
		}
	}
	return link.Read(call.Ctx, pieces, after)
}
