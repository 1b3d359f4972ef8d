package client

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/placement"
)

// Grow asks for the bundles of more as well, and returns their indices, which follow the last
// that the group has ever had. They are placed together or not at all, under the group's strategy,
// while it runs on. Grow does not wait for that: [Group.Wait] does, and [Group.Shrink] withdraws them.
//
// The Selectors, Topology and Apart of more are about its own bundles. Its other fields must be unset, or the group's.
func (g *Group) Grow(ctx context.Context, more placement.Request) ([]int, error) {
	if err := more.Validate(); err != nil {
		return nil, err
	}
	resize, err := ask(ctx, g.client, pb.HeadClient.GrowGroup, &pb.Entry_GrowGroup{Id: ledger.NewID(), Group: g.id, More: ledger.RequestRecord(more)})
	if err != nil {
		return nil, err
	}
	indices := make([]int, len(more.Bundles))
	for i := range indices {
		indices[i] = int(resize.Before) + i
	}
	return indices, nil
}

// Shrink removes bundles, by index, and waits until the actors in them have stopped for good.
// The other bundles keep their indices and their actors. Removing a bundle again does nothing.
func (g *Group) Shrink(ctx context.Context, bundles ...int) error {
	for _, index := range bundles {
		if index < 0 || index >= placement.MaxBundles {
			return invalidf("there is no bundle %d; indices are from 0 to %d", index, placement.MaxBundles-1)
		}
	}
	if _, err := ask(ctx, g.client, pb.HeadClient.ShrinkGroup, &pb.Entry_ShrinkGroup{Group: g.id, Bundles: ledger.Numbers[uint32](bundles)}); err != nil {
		return err
	}
	return g.client.await(ctx, g.id, func(status *pb.GroupStatus) (bool, string, error) {
		for _, index := range bundles {
			if bundle := status.Group.Bundles[index]; !ledger.Hole(bundle) {
				return false, fmt.Sprintf("waiting for the actors in bundle %d on node %s to exit", index, bundle.Node), nil
			}
		}
		g.describe(status)
		return true, "", nil
	})
}

// Scale sets how many instances some roles have, by their names. It adds or removes
// the last ones, and the others run on. It waits until removed instances have stopped,
// but not for a place for added ones: [JobInfo.Growing] says whether they have one.
func (j *Job) Scale(ctx context.Context, instances map[string]int) error {
	order := &pb.Entry_ScaleJob{Id: ledger.NewID(), Job: j.id, Instances: map[string]uint32{}}
	for _, role := range slices.Sorted(maps.Keys(instances)) {
		if err := naming.Check(role); err != nil {
			return invalidf("role: %w", err)
		} else if instances[role] < 0 {
			return invalidf("role %q cannot have %d instances", role, instances[role])
		}
		order.Instances[role] = count(instances[role])
	}
	if _, err := ask(ctx, j.client, pb.HeadClient.ScaleJob, order); err != nil {
		return err
	}
	return j.client.await(ctx, j.id, func(status *pb.GroupStatus) (bool, string, error) {
		for _, role := range status.Group.Roles {
			if _, named := instances[role.Spec.Id]; named && role.Retiring > 0 && !removed(status) {
				return false, fmt.Sprintf("waiting for the removed instances of role %q to exit", role.Spec.Name), nil
			}
		}
		return true, "", nil
	})
}
