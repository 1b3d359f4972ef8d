package data

import (
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/cuda"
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
		return args.whenWritten(call, func(tensors []weights.Tensor) (any, error) { return weights.DigestContext(call.Ctx, tensors) })
	})
	bridge.DefineQuick("weights.write_checkpoint", func(call *bridge.Call, args struct {
		reading
		Path     string            `json:"path"`
		Metadata map[string]string `json:"metadata"`
	},
	) (any, error) {
		return args.whenWritten(call, func(tensors []weights.Tensor) (any, error) {
			return nil, weights.WriteCheckpointContext(call.Ctx, args.Path, tensors, args.Metadata)
		})
	})
}

type reading struct {
	Tensors model   `json:"tensors"`
	Streams streams `json:"streams"`
}

// whenWritten calls read once the device work on the tensors is done.
func (r reading) whenWritten(call *bridge.Call, read func([]weights.Tensor) (any, error)) (any, error) {
	return r.Streams.then(call, func(after transport.After) (any, error) {
		tensors, err := r.Tensors.tensors()
		if err == nil {
			err = cuda.Await(call.Ctx, after)
		}
		if err != nil {
			return nil, err
		}
		return read(tensors)
	})
}
