// Package ledger is the cluster's record of nodes, groups and jobs, as a state
// machine over log entries. The head feeds it from raft; the leader's actors
// read it and propose entries.
//
// Applying an entry is deterministic. It checks the entry against the state
// again, and either takes all of it or changes nothing.
package ledger

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

const (
	// history is how many dead nodes, removed groups and ended jobs are remembered, of each.
	history = 1000
	// roleHistory is how many ended spawns a group remembers.
	roleHistory = 64
	// resizeHistory is how many changes of size a group remembers, to know a request that is repeated.
	resizeHistory = 32
	// maxWaiting bounds the queue.
	maxWaiting = 100_000
	// maxWorkers bounds the workers of one group.
	maxWorkers = 65_536
)

// The ways in which an entry is refused, beside placement.ErrInvalid.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	ErrFull     = errors.New("limit reached")
	ErrRemoved  = errors.New("removed")
	// ErrStale means that the state has moved on since the entry was proposed.
	ErrStale = errors.New("out of date")
)

// State is read inside Ledger.View, and only read. Its Nodes, and a group's
// Request, Bundles, LogNodes, role Specs and Instances, are replaced rather than changed,
// so each of those may be kept after the view.
type State struct {
	Cluster string
	// Index is that of the last entry applied.
	Index  uint64
	Nodes  map[string]*pb.Node
	Groups map[string]*pb.Group
	Jobs   map[string]*pb.Job
	// Drains are by the node's name, and are replaced rather than changed.
	Drains map[string]*pb.Drain
	// Capacity holds the live nodes, and the bundles on them.
	Capacity *placement.Ledger

	deadNodes, removedGroups, endedJobs []string

	// The rest is derived, and covers only what is live.
	groupNames map[scoped]string
	jobNames   map[scoped]string
	roleNames  map[scoped]*pb.Entry_RoleRef
	waiting    map[string]struct{}
	byNode     index
	bySession  index
	// confirmed is for Confirmed. No entry depends on it, and a snapshot keeps only part of it.
	confirmed map[string]uint64
	shapes    pool[*pb.Request_Bundle]
	wirings   pool[*pb.Wiring]

	journal journal
	// change and told are what the latest entry did, and its events.
	change Change
	told   []*pb.Event
}

// Change says what an entry did, so that only those concerned have to look.
type Change struct {
	// Groups were touched, or their jobs were.
	Groups []string
	// Removed are those among them that have ended.
	Removed []string
	// Freed are bundles that their nodes must give up.
	Freed []Freed
	// Room means that the nodes have changed, or have more to give.
	Room bool
}

// Freed is a bundle that is no longer on Node.
type Freed struct {
	Node string
	ID   *pb.BundleId
}

// NewState returns the state before any entry.
func NewState() *State {
	return &State{
		Nodes: map[string]*pb.Node{}, Groups: map[string]*pb.Group{}, Jobs: map[string]*pb.Job{}, Drains: map[string]*pb.Drain{},
		Capacity:   placement.NewLedger(),
		groupNames: map[scoped]string{}, jobNames: map[scoped]string{}, roleNames: map[scoped]*pb.Entry_RoleRef{},
		waiting: map[string]struct{}{}, byNode: index{}, bySession: index{}, confirmed: map[string]uint64{},
		shapes: pool[*pb.Request_Bundle]{}, wirings: pool[*pb.Wiring]{},
	}
}

// Apply takes the entry at index of the log, which it keeps.
func (s *State) Apply(index uint64, entry *pb.Entry) (Change, error) {
	s.Index, s.change, s.told = index, Change{}, nil
	err := s.apply(entry)
	if err == nil {
		s.keepTold(entry.UnixNano)
	}
	return s.change, err
}

func (s *State) apply(entry *pb.Entry) error {
	if err := checkFormat(uint64(entry.Format)); err != nil {
		return err
	}
	switch d := entry.Decision.(type) {
	case *pb.Entry_NameCluster_:
		s.Cluster = cmp.Or(s.Cluster, d.NameCluster.Id)
		s.tellElected(d.NameCluster)
		return nil
	case *pb.Entry_JoinNode_:
		return s.joinNode(d.JoinNode.Node, entry.UnixNano)
	case *pb.Entry_BuryNode_:
		return s.buryNode(d.BuryNode)
	case *pb.Entry_CreateGroup_:
		return s.createGroup(d.CreateGroup, entry.UnixNano)
	case *pb.Entry_PlaceGroup_:
		return s.placeGroup(d.PlaceGroup)
	case *pb.Entry_ReserveGroup_:
		return s.reserveGroup(d.ReserveGroup, entry.UnixNano)
	case *pb.Entry_ConfirmGroup_:
		return s.confirmGroup(d.ConfirmGroup)
	case *pb.Entry_RemoveGroup_:
		return s.removeGroup(d.RemoveGroup)
	case *pb.Entry_AddRole_:
		return s.addRole(d.AddRole)
	case *pb.Entry_OpenRole:
		return s.editRole(d.OpenRole, func(role *pb.Role) { role.Gated = false })
	case *pb.Entry_StopRole:
		return s.editRole(d.StopRole, func(role *pb.Role) { role.Stopping = true })
	case *pb.Entry_SetInstances_:
		return s.setInstances(d.SetInstances)
	case *pb.Entry_SubmitJob_:
		return s.submitJob(d.SubmitJob, entry.UnixNano)
	case *pb.Entry_StopJob_:
		return s.stopJob(d.StopJob)
	case *pb.Entry_EndJob_:
		return s.endJob(d.EndJob.Id, entry.UnixNano)
	case *pb.Entry_EndSession_:
		return s.endSession(d.EndSession)
	case *pb.Entry_PreemptGroups_:
		return s.preemptGroups(d.PreemptGroups, entry.UnixNano)
	case *pb.Entry_EvictGroup:
		return s.evictGroup(d.EvictGroup.Id)
	case *pb.Entry_ReleaseStranded:
		return s.releaseStranded(d.ReleaseStranded.Id)
	case *pb.Entry_DrainNode:
		return s.drainNode(d.DrainNode, entry.UnixNano)
	case *pb.Entry_ResumeNode:
		return s.resumeNode(d.ResumeNode.Name)
	case *pb.Entry_ClearNode:
		return s.clearNode(d.ClearNode.Name, entry.UnixNano)
	case *pb.Entry_RetireGpus_:
		return s.retireGPUs(d.RetireGpus, entry.UnixNano)
	case *pb.Entry_GrowGroup_:
		return s.growGroup(d.GrowGroup)
	case *pb.Entry_ShrinkGroup_:
		return s.shrinkGroup(d.ShrinkGroup)
	case *pb.Entry_ScaleJob_:
		return s.scaleJob(d.ScaleJob)
	case *pb.Entry_TellWaits_:
		s.tellWaits(d.TellWaits)
		return nil
	default:
		return ErrUnknownEntry
	}
}

// IsWaiting reports whether a group lacks a place for some bundle.
func (s *State) IsWaiting(id string) bool {
	_, waiting := s.waiting[id]
	return waiting
}

// AnyWaiting reports whether any group does.
func (s *State) AnyWaiting() bool { return len(s.waiting) > 0 }

// PendingSince returns the earliest time at which a group that is now pending in the queue was submitted or last preempted, or 0.
func (s *State) PendingSince() (unixNano int64) {
	for id := range s.waiting {
		if group := s.Groups[id]; group.State == pb.Group_PENDING {
			since := max(group.CreatedUnixNano, group.Preemption.GetUnixNano())
			unixNano = min(cmp.Or(unixNano, since), since)
		}
	}
	return unixNano
}

// Confirmed returns a generation up to which all of a group's bundles are known to have been confirmed by their nodes.
func (s *State) Confirmed(id string) uint64 { return s.confirmed[id] }

// Owners returns the clients that groups and jobs end with.
func (s *State) Owners() []*pb.Owner {
	owners := make([]*pb.Owner, 0, len(s.bySession))
	for _, groups := range s.bySession {
		for id := range groups {
			owners = append(owners, s.Groups[id].Owner)
			break
		}
	}
	return owners
}

func (s *State) touch(group string) {
	if !slices.Contains(s.change.Groups, group) {
		s.change.Groups = append(s.change.Groups, group)
	}
}

// index maps a key to a set of group ids.
type index map[string]map[string]struct{}

func (x index) add(key, id string) {
	if x[key] == nil {
		x[key] = map[string]struct{}{}
	}
	x[key][id] = struct{}{}
}

func (x index) remove(key, id string) {
	if delete(x[key], id); len(x[key]) == 0 {
		delete(x, key)
	}
}

// get is sorted, so that every head visits the groups in the same order.
func (x index) get(key string) []string { return slices.Sorted(maps.Keys(x[key])) }

// remember appends key to a history, and calls forget for the oldest if that makes it too long.
func remember(past []string, key string, forget func(string)) []string {
	if past = append(past, key); len(past) > history {
		forget(past[0])
		return past[1:]
	}
	return past
}
