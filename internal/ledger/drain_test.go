package ledger

import (
	"context"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func drain(node string, deadline int64) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_DrainNode{DrainNode: &pb.Drain{Node: node, DeadlineUnixNano: deadline}}}
}

func resume(node string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_ResumeNode{ResumeNode: &pb.Entry_NodeRef{Name: node}}}
}

func clearNode(node string) *pb.Entry {
	return &pb.Entry{Decision: &pb.Entry_ClearNode{ClearNode: &pb.Entry_NodeRef{Name: node}}}
}

func TestDrainLastsUntilResume(t *testing.T) {
	l := logOf(t, join("a", 1, 1), create("g", request("", 1), nil), bury("a", 1))
	l.ignore(ErrNotFound, drain("x", 0))
	l.ignore(ErrNotFound, resume("x"))
	l.ignore(nil, resume("a"))
	l.take(drain("a", 0), join("a", 2, 1))
	for _, s := range []*State{l.State, must(Restore(must(l.Snapshot())))} {
		if slots, _, _ := s.Capacity.Plan(context.Background(), PlacementRequest(request("", 1))); slots != nil {
			t.Errorf("a draining node was offered: %v", slots)
		}
	}
	l.ignore(ErrStale, place("g", "a:0"))
	if !l.take(resume("a")).Room {
		t.Error("nobody was told of the room")
	}
	l.take(plan(l.State, "g"))
}

func TestDeadlineMovesOnlyTheBundlesOnTheNode(t *testing.T) {
	l := busy(t)
	l.take(create("new", request("", 2), nil), place("new", "a:1", "b:1"), drain("a", 0))
	l.ignore(ErrStale, clearNode("a"))
	l.take(drain("a", 1e18))
	l.ignore(ErrStale, clearNode("a"))
	l.take(drain("a", 1))
	l.ignore(nil, drain("a", 0)) // The deadline stands.
	l.take(clearNode("a"))
	l.ignore(ErrStale, clearNode("a"))
	l.wantGroup("new", "PENDING - -")
	l.wantGroup("g", "RESCHEDULING a:0(leaving) b:0")
	if l.IsWaiting("g") || len(l.Holders("a")) != 1 {
		t.Error("it has left before its worker")
	}
	l.stop()
	if !Repairing(l.Groups["g"]) || len(l.Holders("a")) != 0 {
		t.Error("it has not left")
	}
	l.settle("g", "b:1", "b:0")
}

func TestNodeThatRestartsDuringAnEvictionHoldsNothing(t *testing.T) {
	l := busy(t)
	l.take(drain("a", 1), clearNode("a"), join("a", 2, 2))
	l.wantGroup("g", "RESCHEDULING - b:0")
}
