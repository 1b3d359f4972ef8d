package data

import (
	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/python/internal/bridge"
)

func init() { bridge.Define("endpoint.allocate", allocate) }

// allocate returns memory that outlives the endpoint, so that Python can free it with its last tensor.
func allocate(call *bridge.Call, args struct {
	Endpoint endpointRef `json:"endpoint"`
	Size     int64       `json:"size"`
},
) (any, error) {
	buffer, err := args.Endpoint.Value.Alloc(args.Size)
	if err != nil {
		return nil, err
	}
	return map[string]any{"handle": call.Keep(buffer, func() error { buffer.Free(); return nil }), "address": cuda.Address(buffer.Bytes())}, nil
}
