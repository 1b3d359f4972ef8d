package ledger

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func preempt(id string, victims ...string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_PreemptGroups_{PreemptGroups: &pb.Entry_PreemptGroups{Id: id, Victims: victims}}}
}

func releaseStranded(id string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_ReleaseStranded{ReleaseStranded: &pb.Entry_GroupRef{Id: id}}}
}

func evictGroup(id string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_EvictGroup{EvictGroup: &pb.Entry_GroupRef{Id: id}}}
}

func ranked(name string, bundles int, priority int32) *pb.Request {
	return edited(request(name, bundles), func(r *pb.Request) { r.Priority, r.Preemptible = priority, true })
}

// revised is entry, a SetInstances, as its group's actor would propose it now.
func revised(s *State, entry *pb.Entry) *pb.Entry {
	order := entry.GetSetInstances()
	order.Revision = s.Groups[order.Group].GetRevision()
	return entry
}

var stopped = &pb.Instance{State: pb.Instance_WAITING, Generation: 1}

// busy has a preemptible group "g" on a:0 and b:0, with a worker in bundle 0. Each node has a second GPU.
func busy(t *testing.T) log {
	l := logOf(t, join("a", 1, 2), join("b", 1, 2), create("g", ranked("low", 2, 0), nil))
	l.settle("g", "a:0", "b:0")
	l.take(addRole("g", spec("r", "")), set("g", running, "r"))
	return l
}

// stop ends the worker of busy.
func (l log) stop() Change { return l.take(revised(l.State, set("g", stopped, "r"))) }

func TestVictimKeepsItsPlaceUntilItsWorkersAreGone(t *testing.T) {
	l := busy(t)
	l.take(create("high", ranked("urgent", 4, 1), nil), preempt("high", "g"))
	victim := l.Groups["g"]
	l.wantGroup("g", "RESCHEDULING a:0(leaving) b:0(leaving)")
	if reason := New().Status(l.State, victim).Reason; victim.PreemptedBy != "high" || !strings.Contains(reason, `preempted by group "urgent"`) {
		t.Errorf("preempted by %q, with the reason %q", victim.PreemptedBy, reason)
	}
	l.ignore(ErrStale, place("high", "a:0", "a:1", "b:0", "b:1"))
	l.ignore(ErrStale, preempt("high", "g"))
	l.ignore(ErrStale, confirm("g", Generation(victim)))
	l.ignore(ErrStale, set("g", stopped, "r")) // Worked out before the preemption.

	l.take(bury("b", 1))
	if l.IsWaiting("g") {
		t.Error("a victim waits for its lost bundle")
	}
	l.take(join("b", 1, 2))
	l.wantGroup("g", "RESCHEDULING a:0(leaving) b:0(leaving)")
	if change := l.stop(); !change.Room || len(change.Freed) != 2 || !slices.Equal(queueOf(l.State), []string{"high", "g"}) {
		t.Errorf("its end gave %v, and the queue %v", change, queueOf(l.State))
	}
	l.wantGroup("g", "PENDING - -")
	if victim.PreemptedBy != "" || victim.Preemption.By != `group "urgent"` || victim.Preemption.Count != 1 || Repairing(victim) {
		t.Errorf("afterwards it is %v", victim)
	}
	l.settle("high", "a:0", "a:1", "b:0", "b:1")
}

func TestPreemptionIsCheckedAgain(t *testing.T) {
	l := busy(t)
	l.take(create("firm", request("", 1), nil), place("firm", "a:1"), create("idle", ranked("", 1, 0), nil),
		create("peer", ranked("", 1, 0), nil), create("high", ranked("", 4, 1), nil))
	for _, entry := range []*pb.Entry{
		preempt("peer", "g"), preempt("firm", "g"), preempt("unknown", "g"), preempt("high"),
		preempt("high", "g", "firm"), preempt("high", "g", "idle"), preempt("high", "g", "unknown"), preempt("high", "g", "g"),
	} {
		l.ignore(ErrStale, entry)
	}
	l.take(place("idle", "b:1"), preempt("high", "idle")) // Nothing runs in it, so it goes at once.
	l.wantGroup("idle", "PENDING -")
}

func TestFailedRepairWaitsForTheWorkers(t *testing.T) {
	l := busy(t)
	l.ignore(ErrStale, evictGroup("g"))
	l.take(bury("b", 1), evictGroup("g"))
	l.wantGroup("g", "RESCHEDULING a:0(leaving) b:0(lost)(leaving)")
	l.stop()
	l.wantGroup("g", "PENDING - -")
}

func TestGroupOfAJobsWorkerHasTheJobsAgeAndSparesIt(t *testing.T) {
	l := logOf(t, submit("job", "driver", nil, spec("r", "")), create("gang", request("", 1), nil),
		create("own", request("", 1), &pb.Owner{Session: "s", Worker: &pb.WorkerId{Group: "job"}}))
	if got := queueOf(l.State); !slices.Equal(got, []string{"job", "own", "gang"}) {
		t.Errorf("the queue is %v", got)
	}
	l.take(create("theirs", request("", 1), &pb.Owner{Session: "t", Worker: &pb.WorkerId{Group: "own"}}))
	if got := l.QueueEntry(l.Groups["theirs"]).Creators; !slices.Equal(got, []string{"own", "job"}) {
		t.Errorf("its creators are %v", got)
	}
}

func TestPreemptedJobStartsItsRolesInOrderAgain(t *testing.T) {
	late := edited(spec("late", ""), func(s *pb.RoleSpec) { s.After = []string{"r"} })
	l := jobOf(t, ranked("", 1, 0), spec("r", ""), late)
	l.settle("j", "a:0")
	l.take(openRole("j", "late"), create("high", ranked("", 8, 1), nil), preempt("high", "j"))
	l.want([]bool{l.Groups["j"].Roles[0].Gated, l.Groups["j"].Roles[1].Gated}, "[false true]")
}
