package client

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/job"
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
	launcher    []string
	workingDir  string
	excludes    []string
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

// WithLauncher starts the actors' binary through a command on the nodes, such as "numactl", "--localalloc". The binary's
// path is added as its last argument. If it exits with 126 or 127 before the actor is ready, no restart is tried.
func WithLauncher(command ...string) SpawnOption {
	return func(o *spawnOptions) { o.launcher = slices.Clone(command) }
}

// WithWorkingDir ships a folder, and starts the actors in their node's copy. What is left out is as for [job.Spec.WorkingDir].
func WithWorkingDir(dir string, excludes ...string) SpawnOption {
	return func(o *spawnOptions) { o.workingDir, o.excludes = dir, slices.Clone(excludes) }
}

// WithVisibleDevices says which GPUs the actors see: [job.OwnDevices], which is the default, or
// [job.UnchangedDevices], with which their LOCAL_RANK is their GPU's CUDA index.
func WithVisibleDevices(visible job.Visibility) SpawnOption {
	return func(o *spawnOptions) { o.role.VisibleDevices = cmp.Or(visible, job.OwnDevices) }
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
	o := spawnOptions{role: job.Role{Name: kind, Env: map[string]string{}, VisibleDevices: job.OwnDevices}, concurrency: 1}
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
	if o.workingDir != "" {
		if spec.Program.Folder, err = c.shipFolder(ctx, o.workingDir, o.excludes); err != nil {
			return nil, err
		}
	}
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
	role.Binary, role.Command = "", append(slices.Clone(o.launcher), role.Name)
	layout, err := job.Spec{Roles: []job.Role{role}}.Layout()
	if err != nil {
		return nil, err
	}
	if role.VisibleDevices == job.InstanceDevices {
		return nil, invalidf("actors restart one by one, so they cannot see the devices of an instance; use %s or %s", job.OwnDevices, job.UnchangedDevices)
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
			Args: []string{role.Name}, Actor: role.Name, Dir: workingDir(), Env: map[string]string{},
			Visibility: visibilities[role.VisibleDevices], Mailbox: uint32(o.mailbox), Concurrency: uint32(o.concurrency),
			Store: storeHosts[layout.Roles[0].Store], StoreAllow: role.StoreAllow, Launcher: o.launcher,
		},
	}
	if o.name != nil {
		spec.PublicName = *o.name
		return spec, naming.Check(*o.name)
	}
	return spec, nil
}

// count narrows a number that is not negative.
func count(n int) uint32 { return uint32(min(n, math.MaxInt32)) }
