package data

import (
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

func init() {
	bridge.Define("weights.inspect", func(_ *bridge.Call, args struct {
		Path string `json:"path"`
	},
	) (any, error) {
		return weights.Inspect(args.Path)
	})
	bridge.DefineQuick("weights.digest", func(call *bridge.Call, args reading) (any, error) {
		return args.with(call, func(tensors []weights.Tensor, after weights.Option) (any, error) {
			return weights.Digest(call.Ctx, tensors, after)
		})
	})
	bridge.DefineQuick("weights.write_checkpoint", func(call *bridge.Call, args struct {
		reading
		Path     string            `json:"path"`
		Metadata map[string]string `json:"metadata"`
	},
	) (any, error) {
		return args.with(call, func(tensors []weights.Tensor, after weights.Option) (any, error) {
			return nil, weights.WriteCheckpoint(call.Ctx, args.Path, tensors, after, weights.WithMetadata(args.Metadata))
		})
	})
}

type reading struct {
	Tensors model   `json:"tensors"`
	Streams streams `json:"streams"`
}

// with calls read with the device work that still writes the tensors.
func (r reading) with(call *bridge.Call, read func([]weights.Tensor, weights.Option) (any, error)) (any, error) {
	return r.Streams.then(call, func(after transport.After) (any, error) {
		tensors, err := r.Tensors.tensors()
		if err != nil {
			return nil, err
		}
		return read(tensors, weights.After(after))
	})
}
