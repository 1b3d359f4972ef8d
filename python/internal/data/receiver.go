package data

import (
	"context"

	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

func init() {
	bridge.Define("weights.receiver", func(call *bridge.Call, args struct{ Endpoint endpointRef }) (any, error) {
		receiver := weights.NewReceiver(args.Endpoint.Value)
		receiver.Detach() // It must allocate no tensors, since Python's views of them could outlive it.
		return call.Keep(receiver, receiver.Close), nil
	})
	bridge.Define("weights.attach", attachTensors)
	bridge.Define("weights.detach", func(_ *bridge.Call, args struct{ Receiver receiverRef }) (any, error) {
		args.Receiver.Value.Detach()
		return nil, nil
	})
	bridge.Define("weights.version", func(_ *bridge.Call, args struct{ Receiver receiverRef }) (any, error) {
		if version, held := args.Receiver.Value.Version(); held {
			return version, nil
		}
		return nil, nil
	})
	bridge.DefineQuick("weights.stage", updateBy((*weights.Receiver).Stage))
	bridge.DefineQuick("weights.load", updateBy((*weights.Receiver).Load))
	bridge.DefineQuick("weights.commit", commitWeights)
	bridge.DefineQuick("weights.republish", func(call *bridge.Call, args committing) (any, error) {
		return args.Streams.then(call, func(transport.After) (any, error) {
			p, err := args.Receiver.Value.Publish(call.Ctx, inGroup(weights.Among, args.Among))
			return keepPublication(call, p, err)
		}, args.Among.Value)
	})
}

type receiverRef = bridge.Ref[*weights.Receiver]

func attachTensors(_ *bridge.Call, args struct {
	Receiver receiverRef `json:"receiver"`
	Tensors  model       `json:"tensors"`
},
) (any, error) {
	tensors, err := args.Tensors.tensors()
	if err == nil {
		err = args.Receiver.Value.Attach(tensors)
	}
	return nil, bridge.OrElse(err, bridge.Invalid)
}

type committing struct {
	Receiver receiverRef `json:"receiver"`
	Among    groupRef    `json:"among"`
	Streams  streams     `json:"streams"`
}

func commitWeights(call *bridge.Call, args committing) (any, error) {
	return args.Streams.then(call, func(after transport.After) (any, error) {
		version, err := args.Receiver.Value.Commit(call.Ctx, weights.After(after), inGroup(weights.Among, args.Among))
		if err != nil {
			return nil, bridge.OrElse(respelt.Of(err), bridge.Transfer)
		}
		return version, nil
	}, args.Among.Value)
}

type updating struct {
	committing
	Offer      offer    `json:"offer"`
	Over       groupRef `json:"over"`
	InPlace    bool     `json:"in_place"`
	Rewind     bool     `json:"rewind"`
	BucketSize int64    `json:"bucket_size"`
}

type update = func(*weights.Receiver, context.Context, weights.Offer, ...weights.Option) (weights.Result, error)

func updateBy(step update) func(*bridge.Call, updating) (any, error) {
	return func(call *bridge.Call, args updating) (any, error) {
		opts := []weights.Option{inGroup(weights.Among, args.Among), inGroup(weights.Over, args.Over), weights.WithBucketSize(args.BucketSize)}
		if args.InPlace {
			opts = append(opts, weights.InPlace())
		}
		if args.Rewind {
			opts = append(opts, weights.Rewind())
		}
		o := args.Offer
		wanted := weights.Offer{Version: o.Version, Source: transport.Address(o.Source), ID: o.ID, Tensors: o.Tensors, Bytes: o.Bytes}
		return args.Streams.then(call, func(after transport.After) (any, error) {
			result, err := step(args.Receiver.Value, call.Ctx, wanted, append(opts, weights.After(after))...)
			if err != nil {
				return nil, bridge.OrElse(respelt.Of(err), bridge.Transfer)
			}
			return map[string]any{
				"backend": result.Backend, "bytes": result.Bytes, "seconds": result.Duration.Seconds(),
				"unchanged": result.Unchanged, "sources": result.Sources, "notes": result.Notes, "text": result.String(),
			}, nil
		}, args.Among.Value, args.Over.Value)
	}
}
