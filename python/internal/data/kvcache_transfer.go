package data

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
)

// A cacheTransfer is an arrival or a departure.
type cacheTransfer interface {
	Wait(ctx context.Context) (transport.Result, error)
	Cancel()
}

func init() {
	defineRequest("kvcache.send", (*kvcache.Cache).Send, finishedTransfer)
	defineRequest("kvcache.receive", (*kvcache.Cache).Receive, finishedTransfer)
	defineRequest("kvcache.push", (*kvcache.Cache).Push, keepTransfer)
	defineRequest("kvcache.offer", (*kvcache.Cache).Offer, keepTransfer)
	defineRequest("kvcache.expect", (*kvcache.Cache).Expect, keepTransfer)
	defineRequest("kvcache.pull", (*kvcache.Cache).Pull, keepTransfer)
	bridge.DefineQuick("kvcache.pull_from", pullFrom)
	bridge.DefineQuick("kvcache.write", writeLayers)
	bridge.Define("kvcache.wait", func(call *bridge.Call, args struct{ Transfer bridge.Ref[cacheTransfer] }) (any, error) {
		result, err := args.Transfer.Value.Wait(call.Ctx)
		return finishedTransfer(call, result), cacheError(err, bridge.Transfer)
	})
}

const blockSize = 8

// blockList reads a payload of 64-bit block numbers.
func blockList(payload []byte) []int {
	blocks := make([]int, len(payload)/blockSize)
	for i := range blocks {
		blocks[i] = int(binary.NativeEndian.Uint64(payload[i*blockSize:]))
	}
	return blocks
}

// A cacheRequest has its blocks in the payload.
type cacheRequest struct {
	Cache   cacheRef       `json:"cache"`
	ID      string         `json:"id"`
	Peers   cachePeers     `json:"peers"`
	Whole   bool           `json:"whole"`
	Tokens  int            `json:"tokens"`
	Layers  kvcache.Layers `json:"layers"`
	Streams streams        `json:"streams"`
}

// value gives the call's deadline to the whole transfer, which may outlast the call.
func (r cacheRequest) value(call *bridge.Call, blocks []byte, after transport.After) kvcache.Request {
	request := kvcache.Request{ID: r.ID, Peers: r.Peers.value(), Blocks: blockList(blocks), Whole: r.Whole, Tokens: r.Tokens, Layers: r.Layers, After: after}
	if deadline, ok := call.Ctx.Deadline(); ok {
		request.Timeout = max(time.Until(deadline), 1)
	}
	return request
}

func defineRequest[T any](name string, begin func(*kvcache.Cache, context.Context, kvcache.Request) (T, error), reply func(*bridge.Call, T) any) {
	bridge.DefineQuick(name, func(call *bridge.Call, args cacheRequest) (any, error) {
		return args.Streams.then(call, func(after transport.After) (any, error) {
			outcome, err := begin(args.Cache.Value, call.Ctx, args.value(call, call.Payload, after))
			if err != nil {
				return nil, cacheError(err, bridge.Invalid)
			}
			return reply(call, outcome), nil
		})
	})
}

func finishedTransfer(_ *bridge.Call, result transport.Result) any {
	return map[string]any{"backend": result.Backend, "bytes": result.Bytes, "seconds": result.Duration.Seconds(), "text": result.String()}
}

func keepTransfer[T cacheTransfer](call *bridge.Call, transfer T) any {
	return call.Keep(transfer, func() error { transfer.Cancel(); return nil })
}

// pullFrom has two lists in its payload. The source's starts at byte Split.
func pullFrom(call *bridge.Call, args struct {
	cacheRequest
	Key          string         `json:"key"`
	Split        int            `json:"split"`
	SourceWhole  bool           `json:"source_whole"`
	SourceLayers kvcache.Layers `json:"source_layers"`
},
) (any, error) {
	return args.Streams.then(call, func(after transport.After) (any, error) {
		source := kvcache.Source{Key: args.Key, Blocks: blockList(call.Payload[args.Split:]), Whole: args.SourceWhole, Layers: args.SourceLayers}
		arrival, err := args.Cache.Value.PullFrom(call.Ctx, args.value(call, call.Payload[:args.Split], after), source)
		if err != nil {
			return nil, cacheError(err, bridge.Invalid)
		}
		return keepTransfer(call, arrival), nil
	})
}

func writeLayers(call *bridge.Call, args struct {
	Departure bridge.Ref[*kvcache.Departure] `json:"departure"`
	Layers    kvcache.Layers                 `json:"layers"`
	Streams   streams                        `json:"streams"`
},
) (any, error) {
	write := func(after transport.After) (any, error) {
		return nil, cacheError(args.Departure.Value.WriteLayers(args.Layers, after), bridge.Invalid)
	}
	if len(args.Streams) == 0 { // It is called for each layer, so it is spared the goroutine.
		return write(transport.After{})
	}
	return args.Streams.then(call, write)
}
