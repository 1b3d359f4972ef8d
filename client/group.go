package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// A Group is a handle to a placement group.
type Group struct {
	client  *Client
	id      string
	owned   bool // It ends with this client.
	bundles atomic.Pointer[[]BundleInfo]
}

// A GroupOption configures [Client.Reserve] and [Client.Create].
type GroupOption func(*groupOptions)

type groupOptions struct{ detached bool }

// Detached makes a group, and the actors in it, last until it is released. Any
// other group ends with its client: at Close, or when the process is gone.
func Detached() GroupOption { return func(o *groupOptions) { o.detached = true } }

// Reserve creates a group, and waits until it holds all of its bundles. If ctx
// ends first, it withdraws the request; the error matches [ErrNotPlaced], and gives the reason.
func (c *Client) Reserve(ctx context.Context, request placement.Request, opts ...GroupOption) (*Group, error) {
	group, status, err := create(ctx, c, pb.HeadClient.ReserveGroup, request, opts)
	if err != nil {
		return nil, cancelledEarly(ctx, err)
	}
	if err := group.waitFrom(ctx, status); err != nil {
		return nil, group.withdraw(err)
	}
	return group, nil
}

// Create queues a group, and returns without waiting for a place.
func (c *Client) Create(ctx context.Context, request placement.Request, opts ...GroupOption) (*Group, error) {
	group, _, err := create(ctx, c, pb.HeadClient.CreateGroup, request, opts)
	return group, err
}

func create[Out any](ctx context.Context, c *Client, method method[*pb.Entry_CreateGroup, Out], request placement.Request, opts []GroupOption) (_ *Group, out Out, err error) {
	var o groupOptions
	for _, opt := range opts {
		opt(&o)
	}
	if err := request.Validate(); err != nil {
		return nil, out, err
	}
	group := &Group{client: c, id: ledger.NewID(), owned: !o.detached}
	order := &pb.Entry_CreateGroup{Id: group.id, Request: c.record(request)}
	if !o.detached {
		order.Owner = c.owner()
	}
	if out, err = ask(ctx, c, method, order); err != nil {
		if ctx.Err() != nil {
			err = group.withdraw(err) // The request may have got through.
		}
		return nil, out, err
	}
	return group, out, nil
}

// Group returns the group with an id, or with a name in the client's namespace.
// A live group comes before a removed one of the same name.
func (c *Client) Group(ctx context.Context, name string) (*Group, error) {
	status, err := c.lookUp(ctx, pb.HeadClient.WatchGroup, name)
	if err != nil {
		return nil, err
	}
	group := &Group{client: c, id: status.Group.Id}
	group.describe(status)
	return group, nil
}

// A GroupFilter chooses groups. The zero value has the live ones in the client's namespace.
type GroupFilter struct {
	// Removed adds those that were recently removed.
	Removed bool
	// AllNamespaces goes beyond the client's namespace.
	AllNamespaces bool

	_ [0]func() // Not comparable, so that it can gain any field.
}

// Groups lists groups, those of jobs included, oldest first.
func (c *Client) Groups(ctx context.Context, filter GroupFilter) ([]GroupInfo, error) {
	list, err := ask(ctx, c, gathered(pb.HeadClient.ListGroups), &pb.Filter{Removed: filter.Removed, Namespace: c.namespace, AllNamespaces: filter.AllNamespaces})
	if err != nil {
		return nil, err
	}
	return each(list, describeGroup), nil
}

// Plan says where a request would be placed now, with the state [GroupCreated], or why it would wait. It reserves nothing.
func (c *Client) Plan(ctx context.Context, request placement.Request) (GroupInfo, error) {
	if err := request.Validate(); err != nil {
		return GroupInfo{}, err
	}
	status, err := ask(ctx, c, pb.HeadClient.Plan, c.record(request))
	if err != nil {
		return GroupInfo{}, err
	}
	return describeGroup(status), nil
}

// PlanOn is [Client.Plan] for the given nodes, and needs no cluster.
func PlanOn(ctx context.Context, nodes []placement.Node, request placement.Request) (GroupInfo, error) {
	capacity := placement.NewLedger()
	for _, node := range nodes {
		if err := capacity.AddNode(node); err != nil {
			return GroupInfo{}, err
		}
	}
	slots, wait, err := capacity.Plan(ctx, request)
	if err != nil {
		return GroupInfo{}, err
	}
	status := ledger.Preview(request, slots, wait)
	for _, node := range nodes {
		if node.Simulated {
			status.SimulatedNodes = append(status.SimulatedNodes, node.Name)
		}
	}
	slices.Sort(status.SimulatedNodes)
	return describeGroup(status), nil
}

// ID returns the group's id, which no other group ever has.
func (g *Group) ID() string { return g.id }

// Bundles returns where the bundles were when this handle last looked: in
// Reserve, Client.Group, Wait, Info or Watch. They move if their node dies or is
// drained. Those that were removed are left out, so go by [BundleInfo.Index].
func (g *Group) Bundles() []BundleInfo {
	if bundles := g.bundles.Load(); bundles != nil {
		return slices.Clone(*bundles)
	}
	return nil
}

// Info returns the group's present state.
func (g *Group) Info(ctx context.Context) (GroupInfo, error) { return first(g.Watch(ctx)) }

// Watch yields the group's state now and after changes, until it is removed or an error is yielded. A slow reader skips states.
func (g *Group) Watch(ctx context.Context) iter.Seq2[GroupInfo, error] {
	return watch(ctx, g.client, g.id, g.describe)
}

// Wait waits until the group holds all of its bundles, those of [Group.Grow] included.
// If ctx ends first, the group stays queued; the error matches [ErrNotPlaced], and gives the reason.
func (g *Group) Wait(ctx context.Context) error {
	status, err := ask(ctx, g.client, pb.HeadClient.AwaitGroup, &pb.Ref{Key: g.id})
	if err != nil {
		return cancelledEarly(ctx, err)
	}
	return g.waitFrom(ctx, status)
}

// cancelledEarly covers the moment for which the head keeps its first answer back. It answers well before any deadline.
func cancelledEarly(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) && errors.Is(err, context.Cause(ctx)) && !errors.Is(err, ErrUnreachable) {
		return marked{&waitError{"the group's place had yet to be confirmed", err}, ErrNotPlaced}
	}
	return err
}

// waitFrom follows the group only if the head's first answer leaves it waiting.
func (g *Group) waitFrom(ctx context.Context, first *pb.GroupStatus) error {
	if complete(first) {
		g.describe(first)
		return nil
	}
	v, err := g.client.followFrom(first)
	if err != nil {
		return err
	}
	defer v.release()
	err = v.await(ctx, func(status *pb.GroupStatus) (bool, string, error) {
		switch {
		case removed(status):
			return false, "", removedError(status)
		case !complete(status):
			return false, placementWait(status), nil
		}
		g.describe(status)
		return true, "", nil
	})
	if _, cutShort := errors.AsType[*waitError](err); cutShort {
		return marked{err, ErrNotPlaced}
	}
	return err
}

// Release removes the group, and has its workers stopped, without waiting for that.
// Its devices go to others only once those are gone. Releasing a removed group does nothing.
func (g *Group) Release(ctx context.Context) error {
	if err := g.remove(ctx); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func (g *Group) remove(ctx context.Context) error {
	_, err := ask(ctx, g.client, pb.HeadClient.RemoveGroup, &pb.Ref{Key: g.id})
	return err
}

func (g *Group) withdraw(cause error) error {
	return g.client.withdraw(cause, g.id, g.remove, g.owned, "muster group remove")
}

func (g *Group) describe(status *pb.GroupStatus) GroupInfo {
	info := describeGroup(status)
	g.bundles.Store(new(slices.Clone(info.Bundles)))
	return info
}

// placementWait is the sentence for a group that is not CREATED, or "".
func placementWait(status *pb.GroupStatus) string {
	switch reason := waitsFor(status); {
	case reason == "":
		return ""
	case status.Infeasible:
		return fmt.Sprintf("%s cannot fit the present nodes, and waits for more: %s", title(status), reason)
	default:
		return fmt.Sprintf("%s waits: %s", title(status), reason)
	}
}
