package data

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strconv"

	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
)

func init() {
	defineCollective("broadcast", func(ctx context.Context, g transport.Group, o operands) error {
		return g.Broadcast(ctx, o.root, o.tensors...)
	})
	defineCollective("all_reduce", func(ctx context.Context, g transport.Group, o operands) error {
		return g.AllReduce(ctx, o.reduction, o.tensors...)
	})
	defineCollective("reduce", func(ctx context.Context, g transport.Group, o operands) error {
		return g.Reduce(ctx, o.root, o.reduction, o.tensors...)
	})
	defineCollective("all_gather", func(ctx context.Context, g transport.Group, o operands) error {
		return g.AllGather(ctx, o.partitions...)
	})
	defineCollective("reduce_scatter", func(ctx context.Context, g transport.Group, o operands) error {
		return g.ReduceScatter(ctx, o.reduction, o.partitions...)
	})
	defineCollective("barrier", func(ctx context.Context, g transport.Group, _ operands) error { return g.Barrier(ctx) })
	defineCollective("send", func(ctx context.Context, g transport.Group, o operands) error {
		return g.Send(ctx, o.rank, o.tensors...)
	})
	defineCollective("receive", func(ctx context.Context, g transport.Group, o operands) error {
		return g.Receive(ctx, o.rank, o.tensors...)
	})
	defineCollective("exchange", func(ctx context.Context, g transport.Group, o operands) error {
		return g.Exchange(ctx, o.sends, o.receives)
	})

	bridge.DefineQuick("collective.abort", func(_ *bridge.Call, args struct {
		Group  groupRef `json:"group"`
		Reason string   `json:"reason"`
	},
	) (any, error) {
		args.Group.Value.Abort(errors.New(args.Reason))
		return nil, nil
	})
	bridge.DefineQuick("collective.check", func(_ *bridge.Call, args struct{ Group groupRef }) (any, error) {
		return nil, bridge.OrElse(args.Group.Value.Err(), bridge.Transfer)
	})
}

type message struct {
	Rank    int      `json:"rank"`
	Tensors []tensor `json:"tensors"`
}

// collectiveArgs serves every operation, each of which uses some of it.
type collectiveArgs struct {
	Group     groupRef            `json:"group"`
	Streams   streams             `json:"streams"`
	Root      int                 `json:"root"`
	Rank      int                 `json:"rank"`
	Reduction transport.Reduction `json:"reduction"`
	Tensors   []tensor            `json:"tensors"`
	// Parts has one for each of Tensors, which are then the wholes.
	Parts    []tensor  `json:"parts"`
	Sends    []message `json:"sends"`
	Receives []message `json:"receives"`
}

type operands struct {
	root, rank      int
	reduction       transport.Reduction
	tensors         []transport.Tensor
	partitions      []transport.Partition
	sends, receives []transport.Message
}

func defineCollective(name string, run func(context.Context, transport.Group, operands) error) {
	bridge.DefineQuick("collective."+name, func(call *bridge.Call, args collectiveArgs) (any, error) {
		group := args.Group.Value
		return args.Streams.then(call, func(after transport.After) (any, error) {
			o, err := args.operands(after)
			if err != nil {
				return nil, giveUp(err, group)
			}
			if err := group.Err(); err != nil { // It is about an earlier call's tensors.
				return nil, bridge.OrElse(err, bridge.Transfer)
			}
			return nil, args.explain(run(call.Ctx, group.Group, o))
		}, group)
	})
}

// numbered is how a group speaks of a tensor that it refuses.
var numbered = regexp.MustCompile(`: tensor (\d+): (.*)`)

// explain names a tensor that the group has refused on this rank.
func (a collectiveArgs) explain(err error) error {
	if fault, ok := errors.AsType[*transport.RankError](err); ok && fault.Rank == a.Group.Value.Rank() {
		if match := numbered.FindStringSubmatch(err.Error()); match != nil {
			if i, _ := strconv.Atoi(match[1]); i < len(a.Tensors) {
				return &bridge.Error{Err: a.Tensors[i].failed(errors.New(match[2])), Kind: bridge.Invalid, Code: "tensor"}
			}
		}
	}
	return bridge.OrElse(err, bridge.Transfer)
}

func (a collectiveArgs) operands(after transport.After) (_ operands, refusal error) {
	convert := func(tensors []tensor) []transport.Tensor {
		converted := make([]transport.Tensor, len(tensors))
		for i, t := range tensors {
			memory, err := t.memory()
			converted[i], refusal = transport.Tensor{Memory: memory, DType: t.DType}, cmp.Or(refusal, err)
			if t.Device != nil {
				converted[i].After = after
			}
		}
		return converted
	}
	o := operands{root: a.Root, rank: a.Rank, reduction: a.Reduction, tensors: convert(a.Tensors)}
	for i, part := range convert(a.Parts) {
		o.partitions = append(o.partitions, transport.Partition{Whole: o.tensors[i], Part: part})
	}
	for _, m := range a.Sends {
		o.sends = append(o.sends, transport.Message{Rank: m.Rank, Tensors: convert(m.Tensors)})
	}
	for _, m := range a.Receives {
		o.receives = append(o.receives, transport.Message{Rank: m.Rank, Tensors: convert(m.Tensors)})
	}
	return o, refusal
}
