package actors

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func actorRole(budget uint32) *pb.RoleSpec {
	return &pb.RoleSpec{Program: &pb.Program{Actor: "decoder"}, InstanceSize: 1, MaxRestarts: budget}
}

func TestInstanceRunsToItsEnd(t *testing.T) {
	s := newScene(t, "a", "b")
	s.group.State = pb.Group_PENDING
	role := s.add(&pb.RoleSpec{})
	s.want(role, "WAITING start 0, spent 0:")
	s.group.State = pb.Group_CREATED
	s.advance()
	s.ready(role, 1)
	s.want(role, "RUNNING start 1, spent 0: STARTING READY")
	s.exit(role, 0, 1)
	s.want(role, "RUNNING start 1, spent 0: STARTING EXITED")
	s.exit(role, 0, 0)
	s.want(role, "SUCCEEDED start 1, spent 0: EXITED EXITED")
}

func TestFailureRestartsTheGangWithinItsBudget(t *testing.T) {
	s := newScene(t, "a", "b")
	role := s.add(&pb.RoleSpec{MaxRestarts: 1})
	s.exit(role, 7, 1)
	s.want(role, "STOPPING start 1, spent 0: STARTING EXITED")
	if orders := s.workerOrders(); len(orders) != 1 || !orders[0].Stop || orders[0].Id.Index != 0 {
		t.Errorf("orders while it stops: %v", orders)
	}
	s.exit(role, 143, 0)
	s.want(role, "RUNNING start 2, spent 1: STARTING STARTING") // The first start's exits are still in the reports.
	if order := s.workerOrders()[0]; order.DelayMs != 100 || order.Id.Generation != 2 {
		t.Errorf("the order of the second start: %v", order)
	}
	s.exit(role, 9, 1)
	s.exit(role, 143, 0)
	s.want(role, "FAILED start 2, spent 1: EXITED EXITED")
	if failure := role.Instances[0].Failure; failure.Rank != 1 || failure.Node != "b" || failure.Exit.Code != 9 {
		t.Errorf("blamed %v", failure)
	}
}

func TestCommandThatCannotStartIsNotTriedAgain(t *testing.T) {
	s := newScene(t, "a")
	role := s.add(&pb.RoleSpec{MaxRestarts: 5})
	s.hear(role, 0, &pb.WorkerReport{Exit: &pb.Exit{Code: 127, Unstartable: true}})
	s.want(role, "FAILED start 1, spent 0: EXITED")
}

func TestNodeLossSpendsNoBudget(t *testing.T) {
	for _, crashFirst := range []bool{false, true} {
		s := newScene(t, "a", "b")
		role := s.add(&pb.RoleSpec{})
		if crashFirst { // As a rank does whose peer has vanished.
			s.exit(role, 1, 0)
			s.setLost(1, true)
		} else {
			s.setLost(1, true)
			s.want(role, "STOPPING start 1, spent 0: STARTING LOST")
			s.exit(role, 143, 0)
		}
		s.want(role, "WAITING start 1, spent 0: EXITED LOST")
		if failure := role.Instances[0].Failure; failure.Node != "b" {
			t.Errorf("blamed %v", failure)
		}
		s.move(1, "c")
		s.want(role, "RUNNING start 2, spent 0: STARTING STARTING")
	}
}

func TestInstanceOnACutOffNodeRunsOn(t *testing.T) {
	s := newScene(t, "a")
	role := s.add(actorRole(0))
	s.ready(role, 0)
	s.setLost(0, true)
	s.setLost(0, false)
	s.want(role, "RUNNING start 1, spent 0: READY")
}

func TestActorWithoutBudgetIsNeverReplaced(t *testing.T) {
	for budget, want := range map[uint32][2]string{
		0: {"FAILED start 1, spent 0: LOST", "FAILED start 1, spent 0: EXITED"},
		1: {"RUNNING start 2, spent 0: STARTING", "RUNNING start 2, spent 1: STARTING"},
	} {
		s := newScene(t, "a", "b")
		role := s.add(actorRole(budget))
		s.setLost(0, true)
		s.move(0, "c")
		s.want(role, want[0])
		if other := role.Instances[1]; other.State != pb.Instance_RUNNING || other.Generation != 1 {
			t.Errorf("its neighbour became %v", other)
		}

		s = newScene(t, "a")
		role = s.add(actorRole(budget))
		s.exit(role, 0, 0) // An actor has no end of its own.
		s.want(role, want[1])
	}
}

func TestStoppedRoleDoesNotRestartOrWaitForADeadNode(t *testing.T) {
	s := newScene(t, "a")
	live, gated, cutOff := s.add(&pb.RoleSpec{MaxRestarts: 5}), s.add(&pb.RoleSpec{Id: "gated", After: []string{"r"}}), s.add(&pb.RoleSpec{Id: "cut"})
	live.Stopping, gated.Stopping = true, true
	s.advance()
	s.want(gated, "STOPPED start 0, spent 0:")
	s.want(live, "STOPPING start 1, spent 0: STARTING")
	s.exit(live, 143, 0)
	s.want(live, "STOPPED start 1, spent 0: EXITED")

	cutOff.Stopping = true
	s.setLost(0, true)
	s.want(cutOff, "STOPPED start 1, spent 0: LOST")
}

func TestGroupSaysWhichBundleIsUnconfirmed(t *testing.T) {
	s := newScene(t, "a", "b")
	s.heard[0] = &pb.BundleReport{Id: &pb.BundleId{Generation: 1}, Held: true}
	for want, report := range map[string]*pb.BundleReport{
		"bundle 1 waits for node b to confirm it":                            {Id: &pb.BundleId{Index: 1}, Held: true}, // Of an earlier place.
		"bundle 1 waits for the earlier users of its GPUs on node b to exit": {Id: &pb.BundleId{Index: 1, Generation: 1}},
		"": {Id: &pb.BundleId{Index: 1, Generation: 1}, Held: true},
	} {
		s.heard[1] = report
		if got := s.heard.unconfirmed(s.group, 0); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestBlameGoesToTheEarliestWorkerThatFailedByItself(t *testing.T) {
	s := newScene(t, "a", "b", "c")
	role := s.add(&pb.RoleSpec{})
	s.hear(role, 0, &pb.WorkerReport{Exit: &pb.Exit{Code: 1, UnixNano: 30}})
	s.hear(role, 1, &pb.WorkerReport{Exit: &pb.Exit{Code: 7, UnixNano: 20}})                  // Its report was slower.
	s.hear(role, 2, &pb.WorkerReport{Exit: &pb.Exit{Code: 143, UnixNano: 10, Stopped: true}}) // Its node's clock is behind.
	if failure := role.Instances[0].Failure; failure.Exit.Code != 7 {
		t.Errorf("blamed %v", failure)
	}
}

func TestOnlyTheWorkerThatIsBlamedKeepsItsLastLines(t *testing.T) {
	s := newScene(t, "a", "b", "c")
	role := s.add(&pb.RoleSpec{})
	for bundle, at := range []int64{30, 20, 40} {
		s.hear(role, uint32(bundle), &pb.WorkerReport{Exit: &pb.Exit{Code: 1, UnixNano: at, Tail: fmt.Sprint("lines of ", bundle)}})
	}
	if i := role.Instances[0]; i.Failure.Exit.Tail != "lines of 1" || i.Workers[0].Exit.Tail+i.Workers[2].Exit.Tail != "" {
		t.Errorf("the instance is %v", i)
	}
}
