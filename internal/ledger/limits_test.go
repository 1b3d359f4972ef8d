package ledger

import (
	"errors"
	"strconv"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func TestHistoryForgetsTheOldest(t *testing.T) {
	l := logOf(t, create("live", request("", 1), nil))
	for i := range history + 1 {
		if i == history { // The order of forgetting must survive a restart.
			l.State = must(Restore(must(l.Snapshot())))
		}
		n := strconv.Itoa(history - i)
		l.take(join("n"+n, 1, 0), bury("n"+n, 1), create("g"+n, request("", 1), nil), remove("g"+n),
			submit("j"+n, "job", nil), stopJob("job", pb.Job_STOPPED), endJob("j"+n))
	}
	if len(l.Nodes) != history || len(l.Jobs) != history || len(l.Groups) != 2*history+1 {
		t.Errorf("%d nodes, %d jobs and %d groups are remembered", len(l.Nodes), len(l.Jobs), len(l.Groups))
	}
	if oldest := strconv.Itoa(history); l.Nodes["n"+oldest] != nil || l.Groups["g"+oldest] != nil || l.Jobs["j"+oldest] != nil {
		t.Error("the oldest was kept")
	}
}

func TestNodeThatReturnedIsNotForgotten(t *testing.T) {
	l := spanning(t)
	l.take(bury("a", 1), join("a", 1, 2), bury("b", 1))
	for i := range history {
		l.take(join("n"+strconv.Itoa(i), 1, 0), bury("n"+strconv.Itoa(i), 1))
	}
	if l.Nodes["a"] == nil || l.Nodes["b"] != nil {
		t.Errorf("a: %v; b: %v", l.Nodes["a"], l.Nodes["b"])
	}
	l.take(join("b", 1, 2)) // Nothing says any more that it is the same run.
	l.wantGroup("g", "RESCHEDULING a:0 -")
}

func TestEndedSpawnsAreForgotten(t *testing.T) {
	l := spanning(t)
	l.take(addRole("g", spec("live", "")))
	for i := range 2 * roleHistory {
		l.take(addRole("g", spec("r"+strconv.Itoa(i), "")), set("g", succeeded, "r"+strconv.Itoa(i)))
	}
	if group := l.Groups["g"]; len(group.Roles) != roleHistory+1 || RoleOf(group, "live") == nil || RoleOf(group, "r0") != nil {
		t.Errorf("%d roles are remembered, from %s", len(group.Roles), group.Roles[0].Spec.Id)
	}
}

func TestWorkersOfAGroupAreBounded(t *testing.T) {
	l, most := spanning(t), spec("most", "")
	most.Bundles, most.InstanceSize = make([]uint32, maxWorkers), maxWorkers
	l.take(addRole("g", most))
	l.ignore(ErrFull, addRole("g", spec("more", "")))
	l.ignore(ErrFull, submit("j", "job", nil, most, spec("more", "")))
	l.take(set("g", succeeded, "most"), addRole("g", spec("more", "")))
}

func TestQueueIsBounded(t *testing.T) {
	l := logOf(t)
	for i := range maxWaiting - 1 {
		l.waiting[strconv.Itoa(i)] = struct{}{}
	}
	l.take(create("last", request("", 1), nil))
	if _, err := l.offer(create("more", request("", 1), nil)); !errors.Is(err, ErrFull) {
		t.Errorf("error = %v", err)
	}
}
