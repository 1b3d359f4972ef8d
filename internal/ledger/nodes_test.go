package ledger

import (
	"fmt"
	"slices"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func TestOnlyLostBundlesMove(t *testing.T) {
	l := spanning(t)
	before := Generation(l.Groups["g"])
	l.ignore(ErrStale, bury("b", 2))
	change := l.take(bury("b", 1))
	l.wantGroup("g", "RESCHEDULING a:0 b:0(lost)")
	wantFreed(t, change)
	if node := l.Nodes["b"]; node.State != pb.Node_DEAD || node.Cause != "silent" || !slices.Equal(change.Groups, []string{"g"}) || !l.IsWaiting("g") {
		t.Errorf("node: %v; change: %+v", node, change)
	}
	l.ignore(ErrStale, bury("b", 1))
	l.ignore(ErrStale, confirm("g", before))
	l.ignore(ErrStale, place("g", "a:1", "a:0"))

	wantFreed(t, l.take(place("g", "a:0", "a:1")), "g/1 on b")
	if bundles := l.Groups["g"].Bundles; bundles[0].Generation != before || bundles[1].Generation != l.Index {
		t.Errorf("bundles: %v", bundles)
	}
	l.take(join("b", 1, 2))
	l.wantGroup("g", "RESCHEDULING a:0 a:1")
	if free := l.Capacity.Available("b")["GPU"]; free != 2 {
		t.Errorf("the node that came back too late has %v GPUs free", free)
	}
}

func TestReturningNodeHasItsBundlesBack(t *testing.T) {
	l := spanning(t)
	before := Generation(l.Groups["g"])
	wantFreed(t, l.take(bury("b", 1), join("b", 1, 2)))
	l.ignore(ErrStale, place("g", "a:0", "a:1"))
	l.take(confirm("g", before), create("h", request("", 1), nil))
	l.wantGroup("g", "CREATED a:0 b:0")
	l.ignore(ErrStale, place("h", "b:0"))
}

func TestRestartedNodeHoldsNothing(t *testing.T) {
	for name, entries := range map[string][]*pb.Entry{
		"before its death was known":    {join("b", 2, 2)},
		"after it":                      {bury("b", 1), join("b", 2, 2)},
		"the same run, with fewer GPUs": {bury("b", 1), join("b", 1, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			l := spanning(t)
			change := l.take(entries...)
			l.wantGroup("g", "RESCHEDULING a:0 -")
			wantFreed(t, change, "g/1 on b")
			if !change.Room || !l.IsWaiting("g") || l.Nodes["b"].State != pb.Node_ALIVE {
				t.Errorf("change: %+v; node: %v", change, l.Nodes["b"])
			}
		})
	}
}

func TestHalfAGroupIsGivenUp(t *testing.T) {
	l := spanning(t)
	l.take(create("unconfirmed", request("", 2), nil), place("unconfirmed", "a:1", "b:1"))
	wantFreed(t, l.take(bury("b", 1)), "unconfirmed/0 on a", "unconfirmed/1 on b")
	l.wantGroup("unconfirmed", "PENDING - -")
	wantFreed(t, l.take(evictGroup("g")), "g/0 on a", "g/1 on b")
	l.wantGroup("g", "PENDING - -")
	l.settle("unconfirmed", "a:0", "a:1")
}

func TestANodeGetsOrdersOnlyForWhatMayHaveChanged(t *testing.T) {
	l := logOf(t, join("a", 1, 8), join("b", 1, 8))
	var has []*pb.BundleId
	for i, id := range []string{"resting", "lacking", "running", "unconfirmed"} {
		l.take(create(id, request("", 3), nil), place(id, fmt.Sprint("a:", 2*i), fmt.Sprint("a:", 2*i+1), fmt.Sprint("b:", i)))
		if has = append(has, &pb.BundleId{Group: id, Generation: l.Index}); id != "lacking" {
			has = append(has, &pb.BundleId{Group: id, Index: 1, Generation: l.Index})
		}
		if id != "unconfirmed" {
			l.take(confirm(id, l.Index))
		}
	}
	l.take(addRole("running", spec("r", "")))
	moved := &pb.BundleId{Group: "lacking", Index: 1, Generation: 1}
	release, groups := l.Reconcile("a", append(has, moved))
	if slices.Sort(groups); !slices.Equal(release, []*pb.BundleId{moved}) || !slices.Equal(groups, []string{"lacking", "running", "unconfirmed"}) {
		t.Errorf("it is to give up %v, and gets the orders of %q", release, groups)
	}
}
