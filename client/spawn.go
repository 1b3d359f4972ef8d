package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/muster/muster/internal/calls"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

// maxMailbox keeps the weight of a call meaningful.
const maxMailbox = 1 << 20

// A SpawnOption configures [Group.Spawn].
type SpawnOption func(*spawnOptions)

type spawnOptions struct {
	role    job.Role
	bundles []int
	name    *string
	mailbox int
	// choose, if it is set, finds the bundles in the group as it is now.
	choose      func(*pb.GroupStatus) ([]int, error)
	concurrency int
}

// InBundles starts one actor in each of the given bundles, in order of rank.
// An index may repeat, and actors that share a bundle share its devices.
func InBundles(indices ...int) SpawnOption {
	return func(o *spawnOptions) { o.bundles, o.choose = append([]int{}, indices...), nil }
}

// WithName lets any client in the group's namespace find the actors with [Client.Actors], for as long as one of them lives.
func WithName(name string) SpawnOption { return func(o *spawnOptions) { o.name = &name } }

// WithMaxRestarts lets each actor be started again so many times after its
// process has failed. The loss of a node does not spend that budget. With the
// default of 0, an actor is never replaced, so its callers can count on its state.
func WithMaxRestarts(n int) SpawnOption { return func(o *spawnOptions) { o.role.MaxRestarts = n } }

// WithMailbox bounds the calls that wait or run at each actor. The default is 1,024. They also share 256 MiB.
func WithMailbox(calls int) SpawnOption { return func(o *spawnOptions) { o.mailbox = calls } }

// WithConcurrency lets each actor run so many calls at once, each on a goroutine of its own, so its handlers must
// lock what they share. Calls get their turn in order, but then overtake each other. The default is 1.
func WithConcurrency(calls int) SpawnOption { return func(o *spawnOptions) { o.concurrency = calls } }

// WithEnv sets a variable in the actors' processes.
func WithEnv(name, value string) SpawnOption {
	return func(o *spawnOptions) { o.role.Env[name] = value }
}

// WithBinary ships the executable at path to host the actors, in place of this program.
func WithBinary(path string) SpawnOption { return func(o *spawnOptions) { o.role.Binary = path } }

// WithUnchangedDevices leaves the actors' CUDA_VISIBLE_DEVICES alone. Their LOCAL_RANK is then their GPU's CUDA index.
func WithUnchangedDevices() SpawnOption {
	return func(o *spawnOptions) { o.role.VisibleDevices = job.Unchanged }
}

// WithStore says who hosts the store at the actors' MASTER_ADDR and MASTER_PORT, and
// which addresses or networks it accepts beside the group's nodes. The default is that of [job.Role.Store].
func WithStore(host job.StoreHost, allow ...string) SpawnOption {
	return func(o *spawnOptions) { o.role.Store, o.role.StoreAllow = host, allow }
}

// Spawn starts actors of a kind that this program has registered with package
// worker, each in a process of its own: by default one in each bundle, ranked
// in the order of the bundles. It returns when all are ready for calls. If one
// cannot start, or ctx ends, it stops them all.
//
// The actors of a job's worker get its working folder and its role's env.
func (g *Group) Spawn(ctx context.Context, kind string, opts ...SpawnOption) (Actors, error) {
	c := g.client
	o := spawnOptions{role: job.Role{Name: kind, Env: map[string]string{}, VisibleDevices: job.Own}, concurrency: 1}
	for _, opt := range opts {
		opt(&o)
	}
	status, err := c.lookUp(ctx, pb.HeadClient.WatchGroup, g.id) // It may have grown or shrunk.
	if err == nil && o.choose != nil {
		o.bundles, err = o.choose(status)
	}
	if err != nil {
		return nil, err
	}
	spec, err := o.spec(status.Group)
	if err != nil {
		return nil, err
	}
	parent := c.identity.GetOrder().GetProgram()
	spec.Program.Folder = parent.GetFolder()
	maps.Copy(spec.Program.Env, parent.GetEnv())
	maps.Copy(spec.Program.Env, o.role.Env)
	if o.role.Binary != "" || !c.setting.InProcess {
		if spec.Program.Binary, err = c.shipBinary(ctx, o.role.Binary); err != nil {
			return nil, err
		}
	}

	ref := &pb.Entry_RoleRef{Group: g.id, Role: spec.Id}
	add := func(ctx context.Context) error {
		_, err := ask(ctx, c, pb.HeadClient.AddRole, &pb.Entry_AddRole{Group: g.id, Spec: spec})
		return err
	}
	if err = add(ctx); err != nil && ctx.Err() == nil {
		return nil, err
	}
	var actors Actors
	added := err == nil
	if added {
		actors, err = c.handles(ctx, ref)
	}
	if err == nil {
		err = actors.awaitReady(ctx)
	}
	if err != nil {
		_ = c.tidy(func(ctx context.Context) error { // They end with the group in any case.
			if !added { // The request may still be on its way, and the stop must not overtake it.
				_ = add(ctx)
			}
			return c.stopRole(ctx, ref)
		})
		return nil, err
	}
	return actors, nil
}

func (o spawnOptions) spec(group *pb.Group) (*pb.RoleSpec, error) {
	role, bundles := o.role, len(group.Bundles)
	role.Binary, role.Command = "", []string{role.Name}
	layout, err := job.Spec{Roles: []job.Role{role}}.Layout()
	if err != nil {
		return nil, err
	}
	if o.mailbox < 0 || o.mailbox > maxMailbox {
		return nil, invalidf("a mailbox holds from 1 to %d calls, not %d", maxMailbox, o.mailbox)
	}
	if room := cmp.Or(o.mailbox, calls.DefaultMailbox); o.concurrency < 1 || o.concurrency > room {
		return nil, invalidf("the concurrency is %d; it must be from 1 to the size of the mailbox, %d", o.concurrency, room)
	}
	if o.bundles == nil {
		for i, bundle := range group.Bundles {
			if !bundle.Removed {
				o.bundles = append(o.bundles, i)
			}
		}
	} else if len(o.bundles) == 0 {
		return nil, invalidf("InBundles was given no bundle")
	}
	for _, index := range o.bundles {
		if index < 0 || index >= bundles {
			return nil, invalidf("there is no bundle %d in a group of %d", index, bundles)
		}
	}

	spec := &pb.RoleSpec{
		Id: ledger.NewID(), Name: role.Name, Bundles: ledger.Numbers[uint32](o.bundles), InstanceSize: 1, MaxRestarts: count(role.MaxRestarts),
		Program: &pb.Program{
			Args: role.Command, Actor: role.Name, Dir: workingDir(), Env: map[string]string{},
			Visibility: visibilities[role.VisibleDevices], Mailbox: uint32(o.mailbox), Concurrency: uint32(o.concurrency),
			Store: storeHosts[layout.Roles[0].Store], StoreAllow: role.StoreAllow,
		},
	}
	if o.name != nil {
		spec.PublicName = *o.name
		return spec, placement.CheckName(*o.name)
	}
	return spec, nil
}

// count narrows a number that is not negative.
func count(n int) uint32 { return uint32(min(n, math.MaxInt32)) }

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
