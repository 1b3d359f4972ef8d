package control

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/python/internal/bridge"
)

// refused is REFUSED in muster/_interpreter.py.
const refused = 126

type spawnArgs struct {
	Group          bridge.Ref[*client.Group]
	Kind, Program  string
	Launcher       []string
	Role, Name     *string
	Bundles        []int
	Count          *int
	Env            map[string]string
	Excludes       []string
	Mailbox        int
	Store          job.StoreHost
	StoreAllow     []string       `json:"store_allow"`
	WorkingDir     string         `json:"working_dir"`
	MaxRestarts    int            `json:"max_restarts"`
	MaxConcurrency int            `json:"max_concurrency"`
	VisibleDevices job.Visibility `json:"visible_devices"`
}

// spawnInfo is all the actors of one spawn.
type spawnInfo struct {
	Handle bridge.Handle `json:"handle"`
	Group  string        `json:"group"`
	ID     string        `json:"id"`
	Kind   string        `json:"kind"`
	Size   int           `json:"size"`
}

func init() {
	bridge.Define("spawn.start", func(call *bridge.Call, args spawnArgs) (any, error) {
		actors, err := args.Group.Value.Spawn(call.Ctx, args.Kind, args.options()...)
		return describeSpawn(call, actors, explainStart(err))
	})
	bridge.Define("spawn.find", func(call *bridge.Call, args struct {
		Client bridge.Ref[*client.Client]
		Name   string
	},
	) (any, error) {
		actors, err := args.Client.Value.Actors(call.Ctx, args.Name)
		return describeSpawn(call, actors, err)
	})
	bridge.Define("spawn.resolve", resolveSpawn)
	bridge.Define("spawn.stop", func(call *bridge.Call, args struct {
		Spawn bridge.Ref[client.Actors]
		Ranks []int
	},
	) (any, error) {
		return nil, pick(args.Spawn.Value, args.Ranks).Stop(call.Ctx)
	})
	bridge.DefineQuick("spawn.locate", func(_ *bridge.Call, args struct {
		Spawn bridge.Ref[client.Actors]
		Rank  int
	},
	) (any, error) {
		actor := args.Spawn.Value[args.Rank]
		return map[string]any{"role": actor.Role(), "rank": actor.Rank(), "bundle": actor.Bundle(), "node": actor.Node()}, nil
	})
}

func (a spawnArgs) options() []client.SpawnOption {
	opts := []client.SpawnOption{
		client.WithBinary(a.Program), client.WithLauncher(a.Launcher...), client.WithWorkingDir(a.WorkingDir, a.Excludes...),
		client.WithMaxRestarts(a.MaxRestarts), client.WithConcurrency(a.MaxConcurrency), client.WithMailbox(a.Mailbox),
		client.WithStore(a.Store, a.StoreAllow...),
	}
	switch {
	case a.Role != nil:
		opts = append(opts, client.InRole(*a.Role))
	case a.Bundles != nil:
		opts = append(opts, client.InBundles(a.Bundles...))
	case a.Count != nil:
		opts = append(opts, client.InAnyBundle(*a.Count))
	}
	if a.Name != nil {
		opts = append(opts, client.WithName(*a.Name))
	}
	opts = append(opts, client.WithVisibleDevices(a.VisibleDevices))
	for name, value := range a.Env {
		opts = append(opts, client.WithEnv(name, value))
	}
	return opts
}

var optionsAsArguments = bridge.NewRespelling(
	"InBundles was given no bundle", "bundles is empty", "use InBundles", "use bundles=",
	"InAnyBundle starts from 1 to 65,536 actors", "count must be from 1 to 65,536",
	"the concurrency is", "max_concurrency is", "the size of the mailbox", "max_pending_calls",
)

// explainStart tells apart an interpreter that is refused, and a constructor that raised, from a death.
func explainStart(err error) error {
	actor, _ := errors.AsType[*client.ActorError](err)
	failure, _ := errors.AsType[*client.Failure](err)
	if actor == nil || failure == nil {
		return optionsAsArguments.Of(err)
	}
	plain := &client.ActorError{Role: actor.Role, Rank: actor.Rank, Node: actor.Node}
	if failure.ExitCode == refused && strings.Contains(failure.Tail, "but the driver has Python") {
		plain.Err = errors.New(failure.Tail[strings.LastIndexByte(failure.Tail, '\n')+1:])
		return &bridge.Error{Err: plain, Kind: bridge.Invalid, Code: "version"}
	} else if _, trace, raised := strings.Cut(failure.Cause, "\n\n"); raised {
		plain.Err = errors.New(failure.Cause)
		return &bridge.Error{Err: plain, Kind: bridge.ActorDied, Code: "raised", Attributes: map[string]any{"traceback": trace}}
	}
	return err
}

func resolveSpawn(call *bridge.Call, args struct {
	Client    bridge.Ref[*client.Client]
	Group, ID string
	Size      int
},
) (any, error) {
	refs := make([]client.ActorRef, args.Size)
	for rank := range refs {
		refs[rank] = client.ActorRef{Group: args.Group, Spawn: args.ID, Rank: rank}
	}
	actors, err := args.Client.Value.Resolve(call.Ctx, refs...)
	if errors.Is(err, client.ErrNotFound) {
		err = fmt.Errorf("%w: it has ended, or is in another cluster: %w", client.ErrActorLost, err)
	}
	return describeSpawn(call, actors, err)
}

func describeSpawn(call *bridge.Call, actors client.Actors, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	ref := actors[0].Ref()
	return spawnInfo{Handle: call.Keep(actors, nil), Group: ref.Group, ID: ref.Spawn, Kind: actors[0].Role(), Size: len(actors)}, nil
}

func pick(actors client.Actors, ranks []int) client.Actors {
	picked := make(client.Actors, len(ranks))
	for i, rank := range ranks {
		picked[i] = actors[rank]
	}
	return picked
}
