package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// Actors are handles to actors. Those of one Spawn are in order of rank.
type Actors []*Actor

// Actors returns the actors that were spawned [WithName]. Some may still be starting, and calls wait for them.
func (c *Client) Actors(ctx context.Context, name string) (Actors, error) {
	ref, err := ask(ctx, c, pb.HeadClient.FindRole, &pb.Ref{Key: name, Namespace: c.namespace})
	if err != nil {
		return nil, err
	}
	return c.handles(ctx, ref)
}

// An ActorRef names an actor in plain data, so that it can be sent to another process. See [Client.Resolve].
type ActorRef struct {
	// Group and Spawn are ids.
	Group, Spawn string
	Rank         int
}

// Ref returns the actor's reference, which holds through its restarts.
func (a *Actor) Ref() ActorRef { return ActorRef{Group: a.view.id, Spawn: a.spec.Id, Rank: a.rank} }

// Resolve returns this client's handle for each reference. It needs a head, which calls do not.
func (c *Client) Resolve(ctx context.Context, refs ...ActorRef) (Actors, error) {
	spawns, actors := map[string]Actors{}, make(Actors, len(refs))
	for i, ref := range refs {
		if spawns[ref.Spawn] == nil {
			all, err := c.handles(ctx, &pb.Entry_RoleRef{Group: ref.Group, Role: ref.Spawn})
			if err != nil {
				return nil, err
			}
			spawns[ref.Spawn] = all
		}
		all := spawns[ref.Spawn]
		if ref.Rank < 0 || ref.Rank >= len(all) {
			return nil, invalidf("there is no rank %d among %d %q actors", ref.Rank, len(all), all[0].Role())
		}
		actors[i] = all[ref.Rank]
	}
	return actors, nil
}

// handles returns the client's one set of handles to a role, so that its calls stay in order however they were looked up.
func (c *Client) handles(ctx context.Context, ref *pb.Entry_RoleRef) (Actors, error) {
	v, err := c.follow(ctx, ref.Group)
	if err != nil {
		return nil, err
	}
	defer v.release()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.spawns[ref.Role] == nil {
		role := ledger.RoleOf(v.status.Group, ref.Role)
		if role == nil {
			return nil, fmt.Errorf("the actors were %w in %s", ErrNotFound, title(v.status))
		}
		for rank := range role.Instances {
			v.spawns[ref.Role] = append(v.spawns[ref.Role], newActor(v, role.Spec, rank))
		}
		v.retain()
	}
	defer v.reviewSpawns()
	return slices.Clone(v.spawns[ref.Role]), nil
}

// reviewSpawns shows each actor its present state, and lets go of those that have ended. The view is locked.
func (v *view) reviewSpawns() {
	for id, actors := range v.spawns {
		role := ledger.RoleOf(v.status.Group, id)
		for _, actor := range actors {
			actor.review(v.status, role)
		}
		if role == nil || ledger.RoleEnded(role) || v.err != nil {
			delete(v.spawns, id)
			v.release()
		}
	}
}

func (actors Actors) awaitReady(ctx context.Context) error {
	return actors[0].view.await(ctx, func(*pb.GroupStatus) (bool, string, error) {
		reason := ""
		for _, actor := range actors {
			where := actor.where.Load()
			if where.err != nil {
				return false, "", actor.failure(where.node, where.err)
			}
			reason = cmp.Or(reason, where.reason)
		}
		return reason == "", reason, nil
	})
}

// Stop ends the actors for good, and waits until their processes are gone. The
// list must hold whole spawns. Their bundles stay reserved.
func (actors Actors) Stop(ctx context.Context) error {
	spawns := map[*pb.RoleSpec]map[int]*Actor{}
	for _, actor := range actors {
		if spawns[actor.spec] == nil {
			spawns[actor.spec] = map[int]*Actor{}
		}
		spawns[actor.spec][actor.rank] = actor
	}
	for spec, given := range spawns {
		if len(given) != len(spec.Bundles) {
			return invalidf("the %d %q actors of one Spawn stop together, and only %d were given", len(spec.Bundles), spec.Name, len(given))
		}
	}
	for spec, given := range spawns {
		v := given[0].view
		if err := v.client.stopRole(ctx, &pb.Entry_RoleRef{Group: v.id, Role: spec.Id}); err != nil {
			return err
		}
	}
	for spec, given := range spawns {
		err := given[0].view.await(ctx, func(status *pb.GroupStatus) (bool, string, error) {
			role := ledger.RoleOf(status.Group, spec.Id)
			return role == nil || ledger.RoleEnded(role), fmt.Sprintf("waiting for the %q actors to exit", spec.Name), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) stopRole(ctx context.Context, ref *pb.Entry_RoleRef) error {
	_, err := ask(ctx, c, pb.HeadClient.StopRole, ref)
	if errors.Is(err, ErrRemoved) || errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
