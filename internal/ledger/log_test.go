package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// reporter is what testing.T and rapid.T share.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// log feeds a state as raft does: each entry has the next index, and has been through its encoding.
type log struct {
	*State
	t reporter
}

// logOf returns a log that has taken entries.
func logOf(t reporter, entries ...*pb.Entry) log {
	t.Helper()
	l := log{NewState(), t}
	l.take(entries...)
	return l
}

func (l log) offer(entry *pb.Entry) (Change, error) {
	stored := &pb.Entry{}
	if err := proto.Unmarshal(must(proto.Marshal(entry)), stored); err != nil {
		panic(err)
	}
	stored.UnixNano = int64(l.Index+1) * 1e9
	return l.Apply(l.Index+1, stored)
}

// take applies entries that must be accepted, and returns the last one's change.
func (l log) take(entries ...*pb.Entry) (change Change) {
	l.t.Helper()
	for _, entry := range entries {
		var err error
		if change, err = l.offer(entry); err != nil {
			l.t.Fatalf("%v was refused: %v", entry, err)
		}
	}
	return change
}

// ignore applies an entry that must end with want, which may be nil, and change nothing.
func (l log) ignore(want error, entry *pb.Entry) {
	l.t.Helper()
	before := picture(l.State)
	if _, err := l.offer(entry); !errors.Is(err, want) {
		l.t.Fatalf("%v gave %v, want %v", entry, err, want)
	}
	if !bytes.Equal(before, picture(l.State)) {
		l.t.Fatalf("%v changed the state", entry)
	}
}

// settle places a group at slots, and confirms it.
func (l log) settle(id string, slots ...string) {
	l.t.Helper()
	l.take(place(id, slots...))
	l.take(confirm(id, l.Index))
}

// wantGroup compares a group with a text such as "RESCHEDULING a:0 b:1(lost) -".
func (l log) wantGroup(id, want string) {
	l.t.Helper()
	got := l.Groups[id].GetState().String()
	for _, bundle := range l.Groups[id].GetBundles() {
		slot := "-"
		if bundle.Node != "" {
			slot = fmt.Sprintf("%s:%d", bundle.Node, bundle.Gpus[0])
		}
		if bundle.Lost {
			slot += "(lost)"
		}
		if bundle.Leaving != "" {
			slot += "(leaving)"
		}
		if bundle.Removed {
			slot += "(removed)"
		}
		if bundle.Growth != 0 {
			slot += "(new)"
		}
		got += " " + slot
	}
	if got != want {
		l.t.Fatalf("group %s is %s, want %s", id, got, want)
	}
}

// picture is all of a state but its index: what is stored, and what is derived from that.
func picture(s *State) []byte {
	timeless := *s
	timeless.Index = 0
	text := fmt.Append(must(timeless.Snapshot()), s.groupNames, s.jobNames, s.waiting, s.byNode, s.bySession)
	roles := map[scoped]string{}
	for name, ref := range s.roleNames {
		roles[name] = ref.Group + "/" + ref.Role
	}
	text = fmt.Append(text, roles)
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		text = fmt.Append(text, map[string]float64(s.Capacity.Available(name)), s.Capacity.AvailableGPUs(name))
	}
	return text
}

func join(name string, generation uint64, gpus int) *pb.Entry {
	node := &pb.Node{Name: name, Generation: generation, Address: name + ":1", Resources: map[string]float64{"GPU": float64(gpus), "CPU": 4}}
	for index := range gpus {
		node.Gpus = append(node.Gpus, &pb.Gpu{Index: uint32(index)})
	}
	return &pb.Entry{Decision: &pb.Entry_JoinNode_{JoinNode: &pb.Entry_JoinNode{Node: node}}}
}

func bury(name string, generation uint64) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_BuryNode_{BuryNode: &pb.Entry_BuryNode{Name: name, Generation: generation, Cause: "silent"}}}
}

// request asks for bundles of one GPU each.
func request(name string, bundles int) *pb.Request {
	return RequestRecord(placement.Request{Name: name, Strategy: placement.Pack, Bundles: placement.Repeat(bundles, placement.Resources{"GPU": 1})})
}

func create(id string, request *pb.Request, owner *pb.Owner) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_CreateGroup_{CreateGroup: &pb.Entry_CreateGroup{Id: id, Request: request, Owner: owner}}}
}

// place takes slots as "a:0", for a node and a GPU, or as "-" for none.
func place(id string, slots ...string) *pb.Entry {
	var bundles []*pb.Bundle
	for _, slot := range slots {
		node, gpu, placed := strings.Cut(slot, ":")
		if !placed {
			bundles = append(bundles, &pb.Bundle{})
			continue
		}
		bundles = append(bundles, &pb.Bundle{Node: node, Gpus: []uint32{uint32(gpu[0] - '0')}})
	}
	return placeBundles(id, bundles)
}

func reserve(id string, request *pb.Request, slots ...string) *pb.Entry {
	order := &pb.Entry_ReserveGroup{Group: create(id, request, nil).GetCreateGroup(), Bundles: place(id, slots...).GetPlaceGroup().Bundles}
	return &pb.Entry{Decision: &pb.Entry_ReserveGroup_{ReserveGroup: order}}
}

func placeBundles(id string, bundles []*pb.Bundle) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_PlaceGroup_{PlaceGroup: &pb.Entry_PlaceGroup{Id: id, Bundles: bundles}}}
}

func confirm(id string, generation uint64) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_ConfirmGroup_{ConfirmGroup: &pb.Entry_ConfirmGroup{Id: id, Generation: generation}}}
}

func remove(key string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_RemoveGroup_{RemoveGroup: &pb.Entry_RemoveGroup{Id: key, Cause: "released"}}}
}

// spec is a role of one worker, in bundle 0.
func spec(id, publicName string) *pb.RoleSpec {
	return &pb.RoleSpec{Id: id, Name: id, PublicName: publicName, Program: &pb.Program{Args: []string{"true"}}, Bundles: []uint32{0}, InstanceSize: 1}
}

func addRole(group string, spec *pb.RoleSpec) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_AddRole_{AddRole: &pb.Entry_AddRole{Group: group, Spec: spec}}}
}

func openRole(group, role string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_OpenRole{OpenRole: &pb.Entry_RoleRef{Group: group, Role: role}}}
}

func stopRole(group, role string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_StopRole{StopRole: &pb.Entry_RoleRef{Group: group, Role: role}}}
}

// set replaces the first instance of each of roles.
func set(group string, instance *pb.Instance, roles ...string) *pb.Entry {
	order := &pb.Entry_SetInstances{Group: group}
	for _, role := range roles {
		order.Updates = append(order.Updates, &pb.Entry_SetInstances_Update{Role: role, Instance: instance})
	}
	return &pb.Entry{Decision: &pb.Entry_SetInstances_{SetInstances: order}}
}

var (
	running   = &pb.Instance{State: pb.Instance_RUNNING, Generation: 1, Workers: []*pb.Worker{{State: pb.Worker_READY}}}
	succeeded = &pb.Instance{State: pb.Instance_SUCCEEDED, Generation: 1}
)

func submit(id, name string, owner *pb.Owner, roles ...*pb.RoleSpec) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_SubmitJob_{SubmitJob: &pb.Entry_SubmitJob{Id: id, Name: name, Request: request("", 1), Roles: roles, Owner: owner}}}
}

func stopJob(key string, outcome pb.Job_Outcome) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_StopJob_{StopJob: &pb.Entry_StopJob{Id: key, Outcome: outcome}}}
}

func endJob(id string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_EndJob_{EndJob: &pb.Entry_EndJob{Id: id}}}
}

func endSession(session string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_EndSession_{EndSession: &pb.Entry_EndSession{Session: session, Cause: "closed"}}}
}

func nameCluster(id string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_NameCluster_{NameCluster: &pb.Entry_NameCluster{Id: id}}}
}

func queueOf(s *State) (ids []string) {
	for _, entry := range s.Waiting() {
		ids = append(ids, entry.ID)
	}
	return ids
}
