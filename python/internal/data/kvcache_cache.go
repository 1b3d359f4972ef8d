package data

import (
	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
)

type cacheRef = bridge.Ref[*kvcache.Cache]

type cacheKey struct {
	Cache   cacheRef `json:"cache"`
	Key     string   `json:"key"`
	Streams streams  `json:"streams"`
}

func init() {
	bridge.Define("kvcache.register", registerCache)
	bridge.Define("kvcache.remap", remapCache)
	bridge.DefineQuick("kvcache.held", func(_ *bridge.Call, args struct{ Cache cacheRef }) (any, error) {
		return args.Cache.Value.Held(), nil
	})
	bridge.Define("kvcache.reclaim", func(call *bridge.Call, args struct{ Cache cacheRef }) (any, error) {
		return nil, args.Cache.Value.Reclaim(blockList(call.Payload)...)
	})
	bridge.DefineQuick("kvcache.add_key", func(call *bridge.Call, args cacheKey) (any, error) {
		return args.onceWritten(call, func() error { return args.Cache.Value.AddKey(args.Key) })
	})
	bridge.DefineQuick("kvcache.share", func(call *bridge.Call, args cacheKey) (any, error) {
		return args.onceWritten(call, func() error { return args.Cache.Value.Share(args.Key, blockList(call.Payload)) })
	})
	bridge.DefineQuick("kvcache.remove_key", func(_ *bridge.Call, args cacheKey) (any, error) {
		args.Cache.Value.RemoveKey(args.Key)
		return nil, nil
	})
}

// onceWritten waits for the GPU, since peers may read by a key as soon as it is given.
func (k cacheKey) onceWritten(call *bridge.Call, give func() error) (any, error) {
	return k.Streams.then(call, func(after transport.After) (any, error) {
		if err := cuda.Await(call.Ctx, after); err != nil {
			return nil, bridge.OrElse(err, bridge.Transfer)
		}
		return nil, bridge.OrElse(give(), bridge.Invalid)
	})
}

func registerCache(call *bridge.Call, args struct {
	Engine  engineRef   `json:"engine"`
	Layout  cacheLayout `json:"layout"`
	Tensors []tensor    `json:"tensors"`
},
) (any, error) {
	memory, err := memories(args.Tensors)
	if err != nil {
		return nil, err
	}
	cache, err := args.Engine.Value.Register(args.Layout.value(), memory)
	if err != nil {
		return nil, bridge.OrElse(err, bridge.Invalid)
	}
	return map[string]any{"handle": call.Keep(cache, cache.Close), "id": cache.ID()}, nil
}

func remapCache(_ *bridge.Call, args struct {
	Engine engineRef
	Cache  cacheRef
},
) (any, error) {
	return nil, bridge.OrElse(args.Engine.Value.Remap(args.Cache.Value.Tensors()...), bridge.Transfer)
}
