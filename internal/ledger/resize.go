package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/wording"
	"github.com/muster/muster/placement"
)

// ResizeOf returns the change of a group's size that has this id, or nil.
func ResizeOf(group *pb.Group, id string) *pb.Resize {
	for _, resize := range group.GetResizes() {
		if resize.Id == id {
			return resize
		}
	}
	return nil
}

func (s *State) noteResize(group *pb.Group, id string) {
	group.Resizes = append(group.Resizes, &pb.Resize{Id: id, Before: uint32(len(group.Bundles))})
	group.Resizes = group.Resizes[max(0, len(group.Resizes)-resizeHistory):]
}

// newBundle returns a bundle to add to a group. One that still waits for its first place waits for this too.
func (s *State) newBundle(group *pb.Group) *pb.Bundle {
	if group.State == pb.Group_PENDING && !slices.ContainsFunc(group.Bundles, Held) {
		return &pb.Bundle{}
	}
	return &pb.Bundle{Growth: s.Index}
}

func (s *State) resizable(id string) (*pb.Group, error) {
	group, err := s.liveGroup(id)
	if err == nil && s.Jobs[group.Id] != nil {
		return nil, fmt.Errorf("%w: the bundles of %s are for its roles; use `muster job scale`", placement.ErrInvalid, s.Title(group))
	}
	return group, err
}

// growGroup adds bundles after the last index that the group has ever had.
func (s *State) growGroup(order *pb.Entry_GrowGroup) error {
	group, err := s.resizable(order.Group)
	if err != nil || ResizeOf(group, order.Id) != nil {
		return err
	}
	if len(group.Bundles)+len(order.More.GetBundles()) > placement.MaxBundles {
		return fmt.Errorf("%w: a group has at most %d bundles, counting those that were removed", ErrFull, placement.MaxBundles)
	}
	if err := cmp.Or(CheckID(order.Id), PlacementRequest(order.More).Validate()); err != nil {
		return err
	}
	if field := disagreement(group.Request, order.More); field != "" {
		return fmt.Errorf("%w: growth cannot change the %s of %s; leave that out", placement.ErrInvalid, field, s.Title(group))
	}
	request := joined(group.Request, order.More)
	if err := PlacementRequest(request).Validate(); err != nil {
		return fmt.Errorf("%s cannot grow so: %w", s.Title(group), err)
	}
	s.noteResize(group, order.Id)
	s.shareRequest(request)
	group.Request = request
	s.setBundles(group, slices.Concat(group.Bundles, slices.Repeat([]*pb.Bundle{s.newBundle(group)}, len(order.More.Bundles))))
	s.tell(group, "resized", info, "grows by "+wording.Count(len(order.More.Bundles), "bundle"))
	return nil
}

// disagreement names a setting of the whole group that growth gives otherwise, or returns "".
// PACK counts as not given, since it is the default of request files.
func disagreement(request, more *pb.Request) string {
	switch {
	case more.Name != "" && more.Name != request.Name:
		return "name"
	case more.Namespace != "" && more.Namespace != Namespace(request.Namespace):
		return "namespace"
	case more.Strategy != "" && more.Strategy != string(placement.Pack) && more.Strategy != request.Strategy:
		return "strategy"
	case more.Priority != 0 && more.Priority != request.Priority:
		return "priority"
	case more.Preemptible && !request.Preemptible:
		return "preemptible setting"
	case len(more.Roles) > 0:
		return "roles, or device_groups,"
	}
	return ""
}

// joined returns a request with the bundles of more after its own.
func joined(request, more *pb.Request) *pb.Request {
	first := uint32(len(request.Bundles))
	return edited(request, func(r *pb.Request) {
		r.Bundles = append(r.Bundles, more.Bundles...)
		for _, d := range more.Topology {
			if d.From == 0 && d.To == 0 && slices.ContainsFunc(request.Topology, func(old *pb.Domain) bool { return proto.Equal(old, d) }) {
				continue // The group's own entry reaches to its end, wherever that is.
			}
			r.Topology = append(r.Topology, edited(d, func(d *pb.Domain) {
				d.From, d.To = first+d.From, first+cmp.Or(d.To, uint32(len(more.Bundles)))
			}))
		}
		for _, set := range more.Apart {
			r.Apart = append(r.Apart, edited(set, func(set *pb.Request_Set) {
				for i := range set.Bundles {
					set.Bundles[i] += first
				}
			}))
		}
	})
}

// shrinkGroup removes bundles. Their indices are never used again, so it can be repeated.
func (s *State) shrinkGroup(order *pb.Entry_ShrinkGroup) error {
	group, err := s.resizable(order.Group)
	if err != nil {
		return err
	}
	bundles := slices.Clone(group.Bundles)
	for _, b := range order.Bundles {
		switch {
		case int(b) >= len(bundles):
			return fmt.Errorf("%w: %s has no bundle %d", placement.ErrInvalid, s.Title(group), b)
		case bundles[b].Removed:
		case bundles[b].Node == "":
			bundles[b] = &pb.Bundle{Removed: true}
		default:
			bundles[b] = edited(bundles[b], func(b *pb.Bundle) { b.Removed, b.Leaving, b.Growth = true, cmp.Or(b.Leaving, Shrunk), 0 })
		}
	}
	for _, role := range group.Request.Roles {
		if rank := slices.IndexFunc(role.Bundles, func(b uint32) bool { return bundles[b].Removed }); rank >= 0 {
			return fmt.Errorf("%w: bundle %d holds rank %d of role %q, and the ranks of device groups are fixed", placement.ErrInvalid, role.Bundles[rank], rank, role.Name)
		}
	}
	if !slices.ContainsFunc(bundles, func(bundle *pb.Bundle) bool { return !bundle.Removed }) {
		return fmt.Errorf("%w: that would leave %s no bundle; use `muster group remove`", placement.ErrInvalid, s.Title(group))
	}
	if !slices.Equal(bundles, group.Bundles) {
		s.tell(group, "resized", info, "gives up "+numbered("bundle", where(group, func(i int, b *pb.Bundle) bool { return b != bundles[i] })))
		group.Revision = s.Index
		s.setBundles(group, bundles)
		s.settle(group)
	}
	return nil
}
