package ledger

import (
	"slices"
	"testing"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

func TestJobLife(t *testing.T) {
	late := spec("late", "")
	late.After = []string{"early"}
	l := logOf(t, join("a", 1, 1), submit("j", "train", nil, spec("early", ""), late))
	l.settle("j", "a:0")
	roles := l.Groups["j"].Roles
	if roles[0].Gated || !roles[1].Gated {
		t.Errorf("at first: %v", roles)
	}
	if l.take(openRole("j", "late")); roles[1].Gated {
		t.Error("the role was not opened")
	}
	l.ignore(ErrExists, submit("k", "train", nil))
	l.ignore(placement.ErrInvalid, remove("j"))
	l.ignore(placement.ErrInvalid, addRole("j", spec("guest", "")))
	l.ignore(ErrStale, endJob("j"))

	l.take(stopJob("train", pb.Job_FAILED))
	l.ignore(nil, stopJob("j", pb.Job_SUCCEEDED))
	l.wantGroup("j", "CREATED a:0") // Its workers still have the GPU.
	if !roles[0].Stopping || !roles[1].Stopping {
		t.Errorf("once it is stopped: %v", roles)
	}
	wantFreed(t, l.take(endJob("j")), "j/0 on a")
	l.ignore(ErrStale, endJob("j"))
	if job, err := l.FindJob("train"); job.GetOutcome() != pb.Job_FAILED || job.EndedUnixNano == 0 {
		t.Errorf("the ended job: %v, %v", job, err)
	}

	l.take(submit("k", "train", nil))
	if job, err := l.FindJob("train"); job.GetId() != "k" {
		t.Errorf("the name's next job: %v, %v", job, err)
	}
}

func TestSessionEndsWhatItOwnsAndNoMore(t *testing.T) {
	mine, theirs := &pb.Owner{Session: "mine"}, &pb.Owner{Session: "theirs"}
	l := logOf(t, create("g", request("", 1), mine), submit("j", "job", mine, spec("r", "")),
		create("other", request("", 1), theirs), create("detached", request("", 1), nil))
	if owners := l.Owners(); len(owners) != 2 {
		t.Errorf("owners: %v", owners)
	}
	l.ignore(nil, endSession(""))
	change := l.take(endSession("mine"))
	if !slices.Equal(change.Removed, []string{"g"}) || l.Groups["g"].Cause != "closed" || l.Jobs["j"].Outcome != pb.Job_STOPPED {
		t.Errorf("change: %+v; job: %v", change, l.Jobs["j"])
	}
	if owners := l.Owners(); len(owners) != 1 || owners[0].Session != "theirs" {
		t.Errorf("owners: %v", owners)
	}
}

func TestGroupMadeByAJobsWorkerUsesItsLog(t *testing.T) {
	l := logOf(t, join("a", 1, 1), join("b", 1, 1), submit("j", "job", nil, spec("driver", "")), place("j", "b:0"),
		create("g", request("", 1), &pb.Owner{Session: "s", Worker: &pb.WorkerId{Group: "j", Role: "driver"}}))
	change := l.take(place("g", "a:0"))
	if nodes := l.Groups["j"].LogNodes; LogOf(l.Groups["g"]) != "j" || !slices.Equal(nodes, []string{"a", "b"}) || !slices.Contains(change.Groups, "j") {
		t.Errorf("the job's log is on %q; change: %+v", nodes, change)
	}
}
