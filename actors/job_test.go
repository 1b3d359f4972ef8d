package actors

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// wantJob compares a job's next entry with a text, which is empty for none.
func (s *scene) wantJob(outcome pb.Job_Outcome, want string) {
	s.t.Helper()
	var got string
	switch entry := advanceJob(&pb.Job{Id: "g", Outcome: outcome}, s.group); {
	case entry.GetOpenRole() != nil:
		got = "open " + entry.GetOpenRole().Role
	case entry.GetStopJob().GetFailure() != nil:
		stop := entry.GetStopJob()
		got = fmt.Sprintf("%v by code %d of %s", stop.Outcome, stop.Failure.Exit.Code, stop.Failure.Role)
	case entry.GetStopJob() != nil:
		got = entry.GetStopJob().Outcome.String()
	case entry.GetEndJob() != nil:
		got = "end"
	}
	if got != want {
		s.t.Fatalf("the job's next step is %q, want %q", got, want)
	}
}

const undecided = pb.Job_UNDECIDED

func TestRoleStartsWhenThoseBeforeItAreReadyOrDone(t *testing.T) {
	s := newScene(t, "a", "b")
	late := s.add(&pb.RoleSpec{Id: "late", After: []string{"server", "setup"}})
	server, setup := s.add(&pb.RoleSpec{Id: "server"}), s.add(&pb.RoleSpec{Id: "setup"})
	s.exit(setup, 0, 0, 1)
	s.ready(server, 0)
	s.wantJob(undecided, "")
	s.ready(server, 1)
	s.wantJob(undecided, "open late")
	s.want(late, "WAITING start 0, spent 0:")
	late.Gated = false
	s.wantJob(undecided, "")
}

func TestServiceIsStoppedWhenTheTasksAreDone(t *testing.T) {
	s := newScene(t, "a")
	service := s.add(&pb.RoleSpec{Id: "service", Service: true})
	s.wantJob(undecided, "") // A job of services alone runs until it is stopped.
	task := s.add(&pb.RoleSpec{Id: "task"})
	s.wantJob(undecided, "")
	s.exit(task, 0, 0)
	s.wantJob(undecided, "SUCCEEDED")

	service.Stopping = true
	s.wantJob(pb.Job_SUCCEEDED, "") // Its GPUs are not free yet.
	s.exit(service, 143, 0)
	s.wantJob(pb.Job_SUCCEEDED, "end")
}

func TestJobFailsBelowItsMinimum(t *testing.T) {
	s := newScene(t, "a", "b", "c")
	role := s.add(&pb.RoleSpec{InstanceSize: 1, MinInstances: 2})
	s.exit(role, 5, 2)
	s.wantJob(undecided, "")
	s.exit(role, 6, 0)
	s.wantJob(undecided, "FAILED by code 5 of r")
}

func TestJobSucceedsWithItsMinimum(t *testing.T) {
	s := newScene(t, "a", "b")
	role := s.add(&pb.RoleSpec{InstanceSize: 1, MinInstances: 1})
	s.exit(role, 5, 0)
	s.exit(role, 0, 1)
	s.wantJob(undecided, "SUCCEEDED")
}

func TestCommandThatCannotStartFailsItsJob(t *testing.T) {
	s := newScene(t, "a", "b")
	role := s.add(&pb.RoleSpec{InstanceSize: 1, MinInstances: 1})
	s.hear(role, 0, &pb.WorkerReport{Exit: &pb.Exit{Code: 127, Unstartable: true}})
	s.wantJob(undecided, "FAILED by code 127 of r")
}

func TestJobIsViableWithItsMinimumOnLiveNodesOrDone(t *testing.T) {
	s := newScene(t, "a", "b", "c")
	role := s.add(&pb.RoleSpec{InstanceSize: 1, MinInstances: 2})
	s.exit(role, 0, 0)
	for bundle, want := range []bool{true, true, false} {
		if s.setLost(bundle, true); ledger.Viable(s.group) != want {
			t.Errorf("with %d bundles lost, viable = %v", bundle+1, !want)
		}
	}
	s.wantJob(undecided, "") // It waits for a place, and does not fail.
}

func TestRoleIsReadyWithItsMinimumWhileOthersAreLost(t *testing.T) {
	for minimum, want := range map[uint32]bool{1: true, 2: false} {
		for _, wasReady := range [][]uint32{{0}, {0, 1}} {
			s := newScene(t, "a", "b")
			role := s.add(&pb.RoleSpec{InstanceSize: 1, MinInstances: minimum})
			s.ready(role, wasReady...)
			if s.setLost(1, true); roleReady(s.group, role) != want {
				t.Errorf("with a minimum of %d and %v ready before the loss, want %v", minimum, wasReady, want)
			}
		}
	}
}
