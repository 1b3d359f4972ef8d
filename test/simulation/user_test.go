package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

// The users share a few names, so that they remove what others are busy with.
const groupNames, jobNames = 10, 3

func groupName(i int) string { return fmt.Sprint("g", i) }
func jobName(i int) string   { return fmt.Sprint("j", i) }

// A user does random things, one at a time. Two share each client.
type user struct {
	*run
	client *client.Client
	random *rand.Rand
}

func pick[T any](u *user, from ...T) T { return from[u.random.IntN(len(from))] }

func (u *user) work(ctx context.Context) {
	acts := []func(context.Context) error{
		u.create, u.create, u.create, u.create, u.remove, u.remove, u.remove, u.call, u.call, u.call,
		u.grow, u.shrink, u.submit, u.stop, u.scale, u.drain, u.borrow,
	}
	for timing.Pause(ctx, pick[time.Duration](u, 0, 20, 100, 400)*time.Millisecond) {
		// Some give up while their request is on its way.
		brief, cancel := context.WithTimeout(ctx, pick[time.Duration](u, 2, 20, 500, 500, 500, 1000, 1000, 3000)*time.Millisecond)
		if err := pick(u, acts...)(brief); err != nil && brief.Err() == nil && !expected(err) {
			u.t.Errorf("a user got an error that no fault explains: %v", err)
		}
		cancel()
	}
}

// expected reports what other users, and faults, can bring about.
func expected(err error) bool {
	kinds := []error{client.ErrExists, client.ErrNotFound, client.ErrRemoved, client.ErrActorLost, client.ErrUnreachable, placement.ErrInvalid, context.DeadlineExceeded}
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// request has bundles that are all alike, so that it is easy to tell whether they fit.
func (u *user) request() placement.Request {
	return placement.Request{
		Strategy: pick(u, placement.Pack, placement.Spread, placement.StrictPack, placement.StrictSpread),
		Bundles:  placement.Repeat(pick(u, 1, 2, 2, 3), placement.Resources{placement.GPU: pick(u, 0.25, 0.5, 1, 1, 2), placement.CPU: 1}),
		Priority: u.random.IntN(3), Preemptible: pick(u, true, false),
	}
}

func (u *user) create(ctx context.Context) error {
	request := u.request()
	request.Name = groupName(u.random.IntN(groupNames))
	group, err := u.history.Create(ctx, u.client, request)
	if err != nil {
		return err
	}
	return u.inhabit(ctx, group, request)
}

func (u *user) inhabit(ctx context.Context, group *client.Group, request placement.Request) error {
	kind := u.truth.kind(group.ID(), min(request.Bundles[0][placement.GPU], 1), pick[time.Duration](u, 0, 50, 300)*time.Millisecond)
	actors, err := group.Spawn(ctx, kind, client.WithMaxRestarts(1))
	if err == nil {
		u.remember(spawn{group.ID(), actors})
	}
	return err
}

// borrow reserves through a client of its own, and leaves it to Close, or to the lease, to give that back.
func (u *user) borrow(ctx context.Context) error {
	c, err := client.Dial(ctx, client.WithNotices(nil))
	if err != nil {
		return err
	}
	defer c.Close()
	request := u.request()
	group, err := c.Reserve(ctx, request)
	if err == nil {
		_, err = group.Spawn(ctx, u.truth.kind(group.ID(), min(request.Bundles[0][placement.GPU], 1), 0), client.WithMaxRestarts(1))
	}
	return err
}

func (u *user) withGroup(ctx context.Context, act func(*client.Group, client.GroupInfo) error) error {
	group, info, err := u.history.Group(ctx, u.client, groupName(u.random.IntN(groupNames)))
	if err != nil {
		return err
	}
	return act(group, info)
}

func (u *user) remove(ctx context.Context) error {
	return u.withGroup(ctx, func(group *client.Group, info client.GroupInfo) error {
		return u.history.Release(ctx, info.Name, group)
	})
}

func (u *user) grow(ctx context.Context) error {
	return u.withGroup(ctx, func(group *client.Group, info client.GroupInfo) error {
		_, err := group.Grow(ctx, placement.Request{Bundles: placement.Repeat(1, info.Bundles[0].Resources)})
		return err
	})
}

func (u *user) shrink(ctx context.Context) error {
	return u.withGroup(ctx, func(group *client.Group, info client.GroupInfo) error {
		return group.Shrink(ctx, pick(u, info.Bundles...).Index)
	})
}

func (u *user) call(ctx context.Context) error {
	spawns := u.spawned()
	s := pick(u, append(spawns[max(0, len(spawns)-4):], spawns[0])...)
	actor := pick(u, s.actors...)
	who, err := client.Call[tenant](ctx, actor, newVisit())
	if err != nil {
		return err
	}
	if u.answered.Add(1); who.Group != s.group || who.Bundle != actor.Bundle() {
		u.t.Errorf("a call to bundle %d of group %s was answered by %+v", actor.Bundle(), s.group, who)
	}
	return nil
}

func (u *user) job(name string) job.Spec {
	role := job.Role{Name: "serve", Workers: 2, Resources: placement.Resources{placement.GPU: 1}, Command: u.truth.command(), VisibleDevices: job.OwnDevices}
	if pick(u, true, false) { // Else it is one gang.
		role.InstanceSize, role.MinInstances = 1, 1
	}
	return job.Spec{
		Name: name, Roles: []job.Role{role}, Priority: u.random.IntN(3), Preemptible: pick(u, true, false),
		Strategy: pick(u, placement.Pack, placement.Spread, placement.StrictPack, placement.StrictSpread),
	}
}

func (u *user) submit(ctx context.Context) error {
	_, err := u.history.Submit(ctx, u.client, u.job(jobName(u.random.IntN(jobNames))))
	return err
}

func (u *user) withJob(ctx context.Context, act func(*client.Job) error) error {
	j, _, err := u.history.Job(ctx, u.client, jobName(u.random.IntN(jobNames)))
	if err != nil {
		return err
	}
	return act(j)
}

func (u *user) stop(ctx context.Context) error {
	return u.withJob(ctx, func(j *client.Job) error { return u.history.Stop(ctx, j) })
}

func (u *user) scale(ctx context.Context) error {
	return u.withJob(ctx, func(j *client.Job) error { return j.Scale(ctx, map[string]int{"serve": pick(u, 1, 2, 3)}) })
}

// drain leaves the last two nodes alone, so that there is always room for something.
func (u *user) drain(ctx context.Context) error {
	node := nodeName(u.random.IntN(nodeCount - 2))
	if pick(u, true, false) {
		return u.client.Resume(ctx, node)
	}
	return u.client.Drain(ctx, node, client.WithDeadline(pick[time.Duration](u, 0, 500)*time.Millisecond))
}

// furnish gives the first fault something to hit: a job, and actors that no user removes.
func (r *run) furnish(c *client.Client) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	u := &user{r, c, rand.New(rand.NewPCG(1, 1))}
	request := placement.Request{Name: lasting, Strategy: placement.Spread, Bundles: placement.Repeat(3, placement.Resources{placement.GPU: 0.5})}
	group, err := r.history.Create(ctx, c, request)
	if err == nil {
		err = u.inhabit(ctx, group, request)
	}
	if err == nil {
		_, err = r.history.Submit(ctx, c, u.job(jobName(0)))
	}
	if err != nil {
		r.t.Fatal(err)
	}
}

const lasting = "lasting"
