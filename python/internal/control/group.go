package control

import (
	"context"
	"iter"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/spec/planfile"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/python/internal/bridge"
)

type onGroup struct {
	Group bridge.Ref[*client.Group] `json:"group"`
}

// named is the argument of a look-up.
type named struct {
	Client bridge.Ref[*client.Client] `json:"client"`
	Name   string                     `json:"name"`
}

// found is a group or job, as Python holds it.
type found struct {
	Handle bridge.Handle `json:"handle"`
	ID     string        `json:"id"`
	Name   string        `json:"name,omitempty"`
}

func init() {
	bridge.Define("group.create", createGroup)
	bridge.Define("group.find", findGroup)
	bridge.Define("group.list", listGroups)
	bridge.Define("group.plan", plan)
	bridge.Define("group.grow", growGroup)
	bridge.Define("group.shrink", shrinkGroup)
	bridge.Define("group.info", func(call *bridge.Call, args onGroup) (any, error) { return args.Group.Value.Info(call.Ctx) })
	bridge.Define("group.wait", func(call *bridge.Call, args onGroup) (any, error) { return nil, args.Group.Value.Wait(call.Ctx) })
	bridge.Define("group.release", func(call *bridge.Call, args onGroup) (any, error) { return nil, args.Group.Value.Release(call.Ctx) })
	bridge.Define("group.watch", func(call *bridge.Call, args onGroup) (any, error) {
		return bridge.Stream(call, func(ctx context.Context) iter.Seq2[client.GroupInfo, error] { return args.Group.Value.Watch(ctx) }), nil
	})
}

func createGroup(call *bridge.Call, args struct {
	Client   bridge.Ref[*client.Client] `json:"client"`
	Request  document                   `json:"request"`
	Detached bool                       `json:"detached"`
	Wait     bool                       `json:"wait"`
},
) (any, error) {
	request, err := read(args.Request, placement.ParseRequest)
	if err != nil {
		return nil, err
	}
	var options []client.GroupOption
	if args.Detached {
		options = append(options, client.Detached())
	}
	create := args.Client.Value.Create
	if args.Wait {
		create = args.Client.Value.Reserve
	}
	group, err := create(call.Ctx, request, options...)
	if err != nil {
		return nil, err
	}
	return found{Handle: call.Keep(group, unclaimed(group.Release)), ID: group.ID()}, nil
}

func findGroup(call *bridge.Call, args named) (any, error) {
	group, err := args.Client.Value.Group(call.Ctx, args.Name)
	if err != nil {
		return nil, err
	}
	return found{Handle: call.Keep(group, nil), ID: group.ID()}, nil
}

func listGroups(call *bridge.Call, args struct {
	Client  bridge.Ref[*client.Client] `json:"client"`
	Removed bool                       `json:"removed"`
},
) (any, error) {
	return args.Client.Value.Groups(call.Ctx, client.GroupFilter{Removed: args.Removed})
}

// plan needs no client if it is given nodes.
func plan(call *bridge.Call, args struct {
	Client  bridge.Ref[*client.Client] `json:"client"`
	Request document                   `json:"request"`
	Nodes   *document                  `json:"nodes"`
},
) (any, error) {
	request, err := read(args.Request, planfile.Parse)
	if err != nil {
		return nil, err
	} else if args.Nodes == nil {
		return args.Client.Value.Plan(call.Ctx, request)
	}
	nodes, err := read(*args.Nodes, placement.ParseNodes)
	if err != nil {
		return nil, err
	}
	return client.PlanOn(call.Ctx, nodes, request)
}

func growGroup(call *bridge.Call, args struct {
	Group bridge.Ref[*client.Group] `json:"group"`
	More  document                  `json:"more"`
},
) (any, error) {
	more, err := read(args.More, placement.ParseRequest)
	if err != nil {
		return nil, err
	}
	more.Strategy = "" // The group's own, and not the parser's default.
	return args.Group.Value.Grow(call.Ctx, more)
}

func shrinkGroup(call *bridge.Call, args struct {
	Group   bridge.Ref[*client.Group] `json:"group"`
	Bundles []int                     `json:"bundles"`
},
) (any, error) {
	return nil, args.Group.Value.Shrink(call.Ctx, args.Bundles...)
}

// unclaimed returns the closer of a new group or job. Python only ever drops such a
// handle, so this runs when Ctrl-C has kept it from learning what it had made.
func unclaimed(undo func(context.Context) error) func() error {
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		return undo(ctx)
	}
}
