package ledger

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func TestLocateThroughAWorkersLife(t *testing.T) {
	late := spec("late", "")
	late.After, late.MinInstances = []string{"asker"}, 1
	l := logOf(t, join("a", 1, 2), submit("job", "serve", nil, spec("asker", ""), late))
	want := func(instance uint32, want string) {
		t.Helper()
		seen := l.Locate(&pb.WorkerId{Group: "job", Role: "asker"}, &pb.Peer{Role: "late", Instance: instance})
		got := fmt.Sprintf("%s %s%s", strings.TrimPrefix(fmt.Sprintf("%T", seen.State), "*pb.Sighting_"),
			cmp.Or(seen.GetAbsent(), seen.GetEnded(), seen.GetWaiting()), seen.GetPlace().GetNodeAddress())
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	now := func(index uint32, state pb.Instance_State, worker pb.Worker_State, eviction string) {
		entry := set("job", &pb.Instance{State: state, Generation: 1, Eviction: eviction, Workers: []*pb.Worker{
			{State: worker, Node: "a", BundleGeneration: l.Groups["job"].Bundles[index].Generation},
		}}, "late")
		entry.GetSetInstances().Updates[0].Index, entry.GetSetInstances().Revision = index, l.Groups["job"].Revision
		l.take(entry)
	}

	want(0, `Waiting it starts after the roles ["asker"]`)
	l.take(openRole("job", "late"))
	want(0, `Waiting it waits for a place; the status of job "serve"`)
	l.settle("job", "a:0")
	want(0, "Waiting it has not started yet")
	now(0, pb.Instance_RUNNING, pb.Worker_STARTING, "")
	want(0, "Place_ a:1")
	now(0, pb.Instance_STOPPING, pb.Worker_READY, "drained")
	want(0, "Waiting it is stopping: drained")
	now(0, pb.Instance_RUNNING, pb.Worker_EXITED, "")
	want(0, "Ended it has finished")

	want(1, "Absent the role's instances are numbered below 1")
	l.take(scale("job", "up", "late", 2), place("job", "a:0", "a:1"))
	now(1, pb.Instance_RUNNING, pb.Worker_READY, "")
	want(1, "Place_ a:1")
	l.take(scale("job", "down", "late", 1))
	want(1, "Ended its role was scaled down")
}
