package ledger

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// spanning has nodes a and b with two GPUs each, and group g confirmed on one of each.
func spanning(t *testing.T) log {
	t.Helper()
	l := logOf(t, join("a", 1, 2), join("b", 1, 2), create("g", request("trainer", 2), nil))
	l.settle("g", "a:0", "b:0")
	return l
}

func wantFreed(t *testing.T, change Change, want ...string) {
	t.Helper()
	var got []string
	for _, freed := range change.Freed {
		got = append(got, fmt.Sprintf("%s/%d on %s", freed.ID.Group, freed.ID.Index, freed.Node))
	}
	if !slices.Equal(got, want) {
		t.Errorf("freed %q, want %q", got, want)
	}
}

func TestGroupLife(t *testing.T) {
	l := logOf(t, join("a", 1, 2))
	if change := l.take(create("g", request("", 2), nil)); !slices.Equal(change.Groups, []string{"g"}) || !l.IsWaiting("g") {
		t.Errorf("touched %q, and the queue is %q", change.Groups, queueOf(l.State))
	}
	l.ignore(ErrStale, confirm("g", 0))
	l.take(place("g", "a:1", "a:0"))
	placed := l.Index
	l.wantGroup("g", "PENDING a:1 a:0")
	l.ignore(ErrStale, confirm("g", placed-1))
	l.take(confirm("g", placed))
	l.wantGroup("g", "CREATED a:1 a:0")
	id := &pb.BundleId{Group: "g", Index: 1, Generation: placed}
	if !l.Holds("a", id) || l.Holds("b", id) || l.Holds("a", &pb.BundleId{Group: "g", Index: 1}) {
		t.Error("Holds does not go by node and generation")
	}

	change := l.take(remove("g"))
	l.wantGroup("g", "REMOVED - -")
	wantFreed(t, change, "g/0 on a", "g/1 on a")
	if !change.Room || !slices.Equal(change.Removed, []string{"g"}) || l.Capacity.Available("a")["GPU"] != 2 || l.Holds("a", id) {
		t.Errorf("after its removal: %+v, with %v free", change, l.Capacity.Available("a"))
	}
	l.ignore(ErrRemoved, confirm("g", 0))
}

func TestRepeatedEntriesTakeEffectOnce(t *testing.T) {
	l, owner := logOf(t, nameCluster("first")), &pb.Owner{Session: "s"}
	l.ignore(nil, nameCluster("second"))
	for _, entry := range []*pb.Entry{
		join("a", 1, 2), create("g", request("trainer", 1), nil), addRole("g", spec("r", "public")), set("g", running, "r"),
		stopRole("g", "r"), remove("g"), submit("j", "job", nil, spec("r", "")), stopJob("j", pb.Job_FAILED),
		create("owned", request("", 1), owner), endSession("s"),
	} {
		l.take(entry)
		l.ignore(nil, entry)
	}
	l.ignore(nil, create("g", request("trainer", 1), nil)) // A late retry does not bring it back.
}

func TestStalePlansChangeNothing(t *testing.T) {
	l := spanning(t)
	l.take(create("h", request("", 2), nil), create("gone", request("", 1), nil), remove("gone"), join("dead", 1, 2), bury("dead", 1))
	for _, plan := range []*pb.Entry{
		place("h", "a:1", "b:0"), // Only the second is taken.
		place("h", "a:1", "a:1"),
		place("h", "a:1", "a:7"),
		place("h", "a:1", "dead:0"),
		place("h", "a:1", ":0"),
		place("h", "a:1"),
		place("g", "a:1", "b:1"),
		place("gone", "a:1"),
		place("unknown", "a:1"),
		evictGroup("g"), evictGroup("h"), evictGroup("unknown"),
	} {
		l.ignore(ErrStale, plan)
	}
	l.settle("h", "a:1", "b:1")
}

func TestMalformedEntriesChangeNothing(t *testing.T) {
	l := spanning(t)
	for _, entry := range []*pb.Entry{
		create("", request("", 1), nil), create("../x", request("", 1), nil), create("h", nil, nil), create("h", request("", 0), nil),
		join("", 1, 1), {Decision: &pb.Entry_JoinNode_{JoinNode: &pb.Entry_JoinNode{}}},
		submit("j", "", nil), submit("j", "job", nil, &pb.RoleSpec{}), submit("j", "job", nil, spec("r", ""), spec("r", "")),
	} {
		l.ignore(placement.ErrInvalid, entry)
	}
	l.ignore(ErrUnknownEntry, &pb.Entry{})
	if err := CheckID(NewID()); err != nil {
		t.Error(err)
	}
}

func TestGroupNames(t *testing.T) {
	l := spanning(t)
	wantFound := func(id string) {
		t.Helper()
		if group, err := l.FindGroup("trainer"); group.GetId() != id {
			t.Errorf("found %v, %v; want %s", group, err, id)
		}
	}
	l.ignore(ErrExists, create("h", request("trainer", 1), nil))
	l.take(remove("trainer"))
	wantFound("g")
	l.take(create("h", request("trainer", 1), nil))
	wantFound("h")
	l.take(remove("trainer"), create("unnamed", request("", 1), nil), remove("unnamed"))
	wantFound("h")
	l.ignore(ErrNotFound, remove(""))
}

func TestQueueOrder(t *testing.T) {
	l := logOf(t, join("a", 1, 1), create("old", request("", 1), nil), create("hurt", request("", 1), nil), create("new", request("", 1), nil))
	l.settle("hurt", "a:0")
	l.take(bury("a", 1))
	if got := queueOf(l.State); !slices.Equal(got, []string{"hurt", "old", "new"}) {
		t.Errorf("under repair: %q", got)
	}
	l.take(evictGroup("hurt"))
	if got := queueOf(l.State); !slices.Equal(got, []string{"old", "hurt", "new"}) {
		t.Errorf("queued again with its age: %q", got)
	}
}

func TestRequestSurvivesItsRecord(t *testing.T) {
	for _, selectors := range [][]placement.Selector{nil, {nil, {"accel": "H100"}}} {
		want := placement.Request{Name: "n", Strategy: placement.StrictSpread, Bundles: []placement.Resources{{"GPU": 0.5}, {"CPU": 1}}, Selectors: selectors}
		if got := PlacementRequest(RequestRecord(want)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestPreviewReservesNothing(t *testing.T) {
	l := spanning(t)
	for bundles, want := range map[int]string{2: "CREATED false", 3: "PENDING false", 5: "PENDING true"} {
		req := PlacementRequest(request("", bundles))
		slots, wait, _ := l.Capacity.Plan(context.Background(), req)
		status := Preview(req, slots, wait)
		if got := fmt.Sprint(status.Group.State, status.Infeasible); got != want || len(status.Group.Bundles) != bundles {
			t.Errorf("%d bundles: %v, want %s", bundles, status, want)
		}
	}
	l.take(create("h", request("", 2), nil), place("h", "a:1", "b:1"))
}
