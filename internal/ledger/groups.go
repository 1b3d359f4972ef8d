package ledger

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/wording"
	"github.com/muster/muster/placement"
)

// Generation returns the newest generation among a group's bundles.
func Generation(group *pb.Group) uint64 {
	var newest uint64
	for _, bundle := range group.Bundles {
		newest = max(newest, bundle.Generation)
	}
	return newest
}

// LogOf returns the id of the log, and the working folder, of a group's workers.
func LogOf(group *pb.Group) string { return cmp.Or(group.Job, group.Id) }

// FindGroup is FindGroupIn the default namespace.
func (s *State) FindGroup(key string) (*pb.Group, error) { return s.FindGroupIn("", key) }

// FindGroupIn returns the group with an id, or with a name in a namespace. A live one comes before the latest removed one.
func (s *State) FindGroupIn(namespace, key string) (*pb.Group, error) {
	name := scope(namespace, key)
	if group := cmp.Or(s.Groups[key], s.Groups[s.groupNames[name]]); group != nil {
		return group, nil
	}
	for _, id := range slices.Backward(s.removedGroups) {
		if group := s.Groups[id]; key != "" && groupName(group.Request) == name {
			return group, nil
		}
	}
	return nil, fmt.Errorf("group %q %w%s; `muster group list --all-namespaces` shows the groups", key, ErrNotFound, name.within())
}

// Holds reports whether the bundle with this id is still meant to be on node.
func (s *State) Holds(node string, id *pb.BundleId) bool {
	bundles := s.Groups[id.Group].GetBundles()
	return int(id.Index) < len(bundles) && bundles[id.Index].Node == node && bundles[id.Index].Generation == id.Generation
}

// Title names a group for people.
func (s *State) Title(group *pb.Group) string { return Title(group, s.Jobs[group.Id]) }

// Title names a group for people, or its job unless that is nil.
func Title(group *pb.Group, job *pb.Job) string {
	within := groupName(group.Request).within()
	if job != nil {
		return fmt.Sprintf("job %q%s", job.Name, within)
	}
	return fmt.Sprintf("group %q%s", cmp.Or(group.Request.Name, group.Id), within)
}

func (s *State) liveGroup(id string) (*pb.Group, error) {
	group, err := s.FindGroup(id)
	if err == nil && group.State == pb.Group_REMOVED {
		return nil, fmt.Errorf("%s is %w: %s", s.Title(group), ErrRemoved, group.Cause)
	}
	return group, err
}

func (s *State) createGroup(order *pb.Entry_CreateGroup, now int64) error {
	if s.Groups[order.Id] != nil {
		return nil
	}
	if err := s.checkGroup(order.Id, order.Request); err != nil {
		return err
	}
	group := s.newGroup(order.Id, order.Request, order.Owner, now)
	if creator := s.Groups[order.Owner.GetWorker().GetGroup()]; creator != nil {
		group.Job = creator.Job
	}
	s.tell(group, "submitted", info, "asks for "+wording.Count(len(group.Bundles), "bundle"))
	return nil
}

func (s *State) reserveGroup(order *pb.Entry_ReserveGroup, now int64) error {
	id := order.Group.GetId()
	first := s.Groups[id] == nil && !s.AnyWaiting()
	err := s.createGroup(cmp.Or(order.Group, &pb.Entry_CreateGroup{}), now)
	if err == nil && first {
		_ = s.placeGroup(&pb.Entry_PlaceGroup{Id: id, Bundles: order.Bundles}) // A stale plan leaves it in the queue.
	}
	return err
}

func (s *State) checkGroup(id string, request *pb.Request) error {
	if err := cmp.Or(CheckID(id), PlacementRequest(request).Validate()); err != nil {
		return err
	}
	if name := groupName(request); s.groupNames[name] != "" {
		return fmt.Errorf("a group named %q %w%s: remove it, or choose another name", request.Name, ErrExists, name.within())
	}
	if len(s.waiting) >= maxWaiting {
		return fmt.Errorf("%w: %d groups are waiting already", ErrFull, maxWaiting)
	}
	return nil
}

// NewID returns an id for a cluster, group, job, role or session.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// CheckID admits only what is safe as a file name, which nodes use ids for.
func CheckID(id string) error {
	if len(id) == 0 || len(id) > 32 || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return fmt.Errorf("%w: the id %q is not 1 to 32 small letters and digits", placement.ErrInvalid, id)
	}
	return nil
}

func (s *State) newGroup(id string, request *pb.Request, owner *pb.Owner, now int64) *pb.Group {
	s.shareRequest(request)
	group := &pb.Group{Id: id, Request: request, Owner: owner, State: pb.Group_PENDING, Age: s.Index, CreatedUnixNano: now}
	s.Groups[id] = group
	s.indexGroup(group)
	s.setBundles(group, nowhere(group))
	return group
}

func (s *State) indexGroup(group *pb.Group) {
	if group.Request.Name != "" {
		s.groupNames[groupName(group.Request)] = group.Id
	}
	if group.Owner != nil {
		s.bySession.add(group.Owner.Session, group.Id)
	}
}

// placeGroup is a reservation. The plan was made from an earlier state, so all of it is checked
// again. It places every bundle that is needed, except that a job that runs may take only some.
func (s *State) placeGroup(order *pb.Entry_PlaceGroup) error {
	group := s.Groups[order.Id]
	if !s.IsWaiting(order.Id) || len(order.Bundles) != len(group.Bundles) {
		return fmt.Errorf("the plan for group %q is %w", order.Id, ErrStale)
	}
	bundles := slices.Clone(group.Bundles)
	needed, partial := Needed(group), s.Jobs[group.Id] != nil && (group.State == pb.Group_RESCHEDULING || Growing(group))
	var at []int
	var placed []*pb.Bundle
	for i, planned := range order.Bundles {
		if b := bundles[i]; b.Removed || b.Leaving != "" || awaited(b) && !needed[i] {
			continue // Whatever the plan says of it, this is not its time.
		}
		if planned.Node == "" && !Held(bundles[i]) && (partial || !needed[i]) {
			continue
		}
		if planned.Node == "" || Held(bundles[i]) && (planned.Node != bundles[i].Node || !slices.Equal(planned.Gpus, bundles[i].Gpus)) {
			return fmt.Errorf("the plan for bundle %d of %s is %w", i, s.Title(group), ErrStale)
		}
		if !Held(bundles[i]) {
			if s.Drains[planned.Node] != nil || s.faultIn(group, i, planned) != nil {
				return fmt.Errorf("the plan for bundle %d of %s is %w: node %s is draining, or the GPU has failed", i, s.Title(group), ErrStale, planned.Node)
			}
			at, placed = append(at, i), append(placed, &pb.Bundle{Node: planned.Node, Gpus: planned.Gpus, Nics: planned.Nics, Generation: s.Index, Growth: bundles[i].Growth})
		}
	}
	s.shareBundles(placed)
	for i, bundle := range placed {
		bundles[at[i]] = bundle
	}
	if len(placed) == 0 {
		return fmt.Errorf("the plan for %s places nothing, and is %w", s.Title(group), ErrStale)
	}
	abandonTied(group, bundles, at)
	if err := s.reserve(group, bundles); err != nil {
		return fmt.Errorf("the plan for %s is %w: %w", s.Title(group), ErrStale, err)
	}
	s.setBundles(group, bundles)
	followMinimums(group)
	s.tellPlaced(group, at)

	if log := s.Groups[LogOf(group)]; log != nil {
		addLogNodes(log, bundles)
		s.touch(log.Id)
	}
	return nil
}

func addLogNodes(log *pb.Group, bundles []*pb.Bundle) {
	var added []string
	for _, bundle := range bundles {
		if _, found := slices.BinarySearch(log.LogNodes, bundle.Node); !found && Held(bundle) {
			added = append(added, bundle.Node)
		}
	}
	if len(added) > 0 {
		slices.Sort(added)
		log.LogNodes = slices.Concat(log.LogNodes, slices.Compact(added))
		slices.Sort(log.LogNodes)
	}
}

func (s *State) confirmGroup(order *pb.Entry_ConfirmGroup) error {
	group, err := s.liveGroup(order.Id)
	if err != nil {
		return err
	}
	if !Whole(group) || Generation(group) != order.Generation {
		return fmt.Errorf("the confirmation of %s is %w", s.Title(group), ErrStale)
	}
	if Unconfirmed(group) {
		s.tell(group, "confirmed", info, "holds its bundles")
	}
	group.State, s.confirmed[group.Id] = pb.Group_CREATED, order.Generation
	if !Growing(group) {
		s.touch(group.Id)
		return nil
	}
	bundles := slices.Clone(group.Bundles)
	for i, bundle := range bundles {
		if bundle.Growth != 0 && !awaited(bundle) {
			bundles[i] = edited(bundle, func(b *pb.Bundle) { b.Growth = 0 })
		}
	}
	s.setBundles(group, bundles)
	return nil
}

func (s *State) removeGroup(order *pb.Entry_RemoveGroup) error {
	group, err := s.FindGroup(order.Id)
	if err != nil || group.State == pb.Group_REMOVED {
		return err
	}
	if job := s.Jobs[group.Id]; job != nil {
		return fmt.Errorf("%w: group %s belongs to job %q; use `muster job stop %s`", placement.ErrInvalid, group.Id, job.Name, Argument(group.Request.Namespace, job.Name))
	}
	s.remove(group, order.Cause)
	s.tell(group, "removed", info, "was removed: "+order.Cause)
	s.removedGroups = remember(s.removedGroups, group.Id, func(id string) { delete(s.Groups, id) })
	return nil
}

func (s *State) remove(group *pb.Group, cause string) {
	group.State, group.Cause = pb.Group_REMOVED, cause
	s.change.Removed = append(s.change.Removed, group.Id)
	s.vacate(group)
	delete(s.groupNames, groupName(group.Request))
	delete(s.confirmed, group.Id)
	s.bySession.remove(group.Owner.GetSession(), group.Id)
	for _, role := range group.Roles {
		for i, instance := range role.Instances {
			if !Ended(instance) {
				role.Instances[i] = &pb.Instance{State: pb.Instance_STOPPED, Generation: instance.Generation, Restarts: instance.Restarts}
			}
		}
		s.indexRole(group, role)
	}
}

func (s *State) endSession(order *pb.Entry_EndSession) error {
	for _, id := range s.bySession.get(order.Session) {
		var err error
		if s.Jobs[id] != nil {
			err = s.stopJob(&pb.Entry_StopJob{Id: id, Outcome: pb.Job_STOPPED, Cause: order.Cause})
		} else {
			err = s.removeGroup(&pb.Entry_RemoveGroup{Id: id, Cause: order.Cause})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *State) reserve(group *pb.Group, bundles []*pb.Bundle) error {
	r := s.reservation(group, bundles)
	return s.Capacity.Reserve(r.ID, r.Holder, r.Request, r.Slots)
}

func (s *State) reservation(group *pb.Group, bundles []*pb.Bundle) placement.Reservation {
	return placement.Reservation{ID: group.Id, Holder: s.Title(group), Request: PlacementRequest(group.Request), Slots: Slots(bundles)}
}

// vacate gives up all that a group holds.
func (s *State) vacate(group *pb.Group) {
	s.change.Room = s.change.Room || slices.ContainsFunc(group.Bundles, Held)
	s.Capacity.Release(group.Id)
	group.Requeueing, group.PreemptedBy = false, ""
	s.setBundles(group, nowhere(group))
}

// setBundles is the one way to change where a group is. It keeps the indexes and the Change in step.
func (s *State) setBundles(group *pb.Group, bundles []*pb.Bundle) {
	for i, old := range group.Bundles {
		s.byNode.remove(old.Node, group.Id)
		if old.Node != "" && old.Generation != bundles[i].Generation {
			s.change.Freed = append(s.change.Freed, Freed{old.Node, &pb.BundleId{Group: group.Id, Index: uint32(i), Generation: old.Generation}})
		}
	}
	group.Bundles = bundles
	delete(s.waiting, group.Id)
	needed := Needed(group)
	for i, bundle := range bundles {
		if bundle.Node != "" {
			s.byNode.add(bundle.Node, group.Id)
		}
		if needed[i] && !Held(bundle) && group.State != pb.Group_REMOVED {
			s.waiting[group.Id] = struct{}{}
		}
	}
	s.touch(group.Id)
}

func nowhere(group *pb.Group) []*pb.Bundle {
	bundles := slices.Repeat([]*pb.Bundle{{}}, len(group.Request.Bundles))
	for i, bundle := range group.Bundles {
		bundles[i] = unplaced(bundle)
	}
	return bundles
}

// unplaced returns what is left of a bundle without its place.
func unplaced(bundle *pb.Bundle) *pb.Bundle {
	if bundle.Node == "" {
		return bundle
	}
	return &pb.Bundle{Removed: bundle.Removed}
}

// edited returns a changed copy of a record that readers may have kept.
func edited[M proto.Message](record M, edit func(M)) M {
	record = proto.CloneOf(record)
	edit(record)
	return record
}
