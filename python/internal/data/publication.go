package data

import (
	"errors"

	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

func init() {
	bridge.DefineQuick("weights.publish", publishTensors)
	bridge.DefineQuick("weights.publish_checkpoint", publishCheckpoint)
	bridge.DefineQuick("weights.send", sendWeights)
	bridge.Define("weights.retire", func(call *bridge.Call, args struct{ Publication publicationRef }) (any, error) {
		return nil, args.Publication.Value.Retire(call.Ctx)
	})
}

type publicationRef = bridge.Ref[*weights.Publication]

type offer struct {
	Version uint64  `json:"version"`
	Source  address `json:"source"`
	ID      string  `json:"id"`
	Tensors int     `json:"tensors"`
	Bytes   int64   `json:"bytes"`
}

// inGroup returns an option such as [weights.Among], or nil, which is none, if there is no group.
func inGroup(option func(transport.Group) weights.Option, group groupRef) weights.Option {
	if group.Value == nil {
		return nil
	}
	return option(group.Value.Group)
}

func publishTensors(call *bridge.Call, args struct {
	Endpoint endpointRef `json:"endpoint"`
	Version  uint64      `json:"version"`
	Tensors  model       `json:"tensors"`
	Among    groupRef    `json:"among"`
	Streams  streams     `json:"streams"`
},
) (any, error) {
	return args.Streams.then(call, func(after transport.After) (any, error) {
		tensors, err := args.Tensors.tensors()
		if err != nil {
			return nil, giveUp(err, args.Among.Value)
		}
		p, err := weights.Publish(call.Ctx, args.Endpoint.Value, args.Version, tensors, weights.After(after), inGroup(weights.Among, args.Among))
		return keepPublication(call, p, err)
	}, args.Among.Value)
}

func publishCheckpoint(call *bridge.Call, args struct {
	Endpoint endpointRef `json:"endpoint"`
	Version  uint64      `json:"version"`
	Path     string      `json:"path"`
	GPU      *int        `json:"gpu"`
	Among    groupRef    `json:"among"`
},
) (any, error) {
	opts := []weights.Option{inGroup(weights.Among, args.Among)}
	if args.GPU != nil {
		opts = append(opts, weights.OnGPU(*args.GPU))
	}
	return streams{}.then(call, func(transport.After) (any, error) {
		p, err := weights.PublishCheckpoint(call.Ctx, args.Endpoint.Value, args.Version, args.Path, opts...)
		return keepPublication(call, p, err)
	}, args.Among.Value)
}

func keepPublication(call *bridge.Call, p *weights.Publication, err error) (any, error) {
	if err != nil {
		return nil, refusedOrFailed(err)
	}
	o := p.Offer()
	return map[string]any{"handle": call.Keep(p, p.Close), "offer": offer{o.Version, address(o.Source), o.ID, o.Tensors, o.Bytes}}, nil
}

// refusedOrFailed gives a kind to an error of a call that may be another rank's fault, or else is the caller's.
func refusedOrFailed(err error) error {
	if _, ofRank := errors.AsType[*transport.RankError](err); ofRank {
		return bridge.OrElse(err, bridge.Transfer)
	}
	err = bridge.OrElse(err, bridge.Invalid)
	if chosen, ok := errors.AsType[*bridge.Error](err); ok && chosen.Code == "" {
		chosen.Code = "arguments" // Python aborts the group of a refusal that has no code.
	}
	return err
}

func sendWeights(call *bridge.Call, args struct {
	Publication publicationRef `json:"publication"`
	Group       groupRef       `json:"group"`
},
) (any, error) {
	if args.Group.Value == nil {
		return nil, bridge.Invalidf("group must be a ProcessGroup, not None")
	}
	return streams{}.then(call, func(transport.After) (any, error) {
		return nil, bridge.OrElse(args.Publication.Value.Send(call.Ctx, args.Group.Value.Group), bridge.Transfer)
	}, args.Group.Value)
}
