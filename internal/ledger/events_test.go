package ledger

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// lines returns the wanted events as "kind: message".
func (l log) lines(q *pb.EventQuery) (lines []string) {
	for _, e := range must(l.Events(q)).Events {
		lines = append(lines, e.Kind+": "+e.Message)
	}
	return lines
}

func (l log) wantEvents(q *pb.EventQuery, want ...string) {
	l.t.Helper()
	if got := l.lines(q); !slices.Equal(got, want) {
		l.t.Fatalf("the events are:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func crashed(state pb.Instance_State, restarts uint32) *pb.Instance {
	exit := &pb.Exit{Code: 3, Cause: "exit code 3", UnixNano: 1}
	return &pb.Instance{
		State: state, Generation: 1, Restarts: restarts, Failure: &pb.Failure{Role: "r", Node: "a", Exit: exit},
		Workers: []*pb.Worker{{State: pb.Worker_EXITED, Exit: exit}},
	}
}

func TestEventsOfTheGoldenHistories(t *testing.T) {
	var text strings.Builder
	for _, history := range [][]*pb.Entry{goldenHistory(), changesHistory(), eventsHistory()} {
		for _, e := range must(logOf(t, history...).Events(&pb.EventQuery{AllNamespaces: true})).Events {
			fmt.Fprintf(&text, "%3d %-7v %-13s %s\n", e.Index, e.Severity, e.Kind, e.Message)
		}
		text.WriteString("\n")
	}
	const path = "testdata/events.txt"
	if *update {
		if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if text.String() != string(must(os.ReadFile(path))) {
		t.Errorf("they differ from %s, which -update rewrites:\n%s", path, &text)
	}
}

func TestEventFilters(t *testing.T) {
	elsewhere := request("g", 1)
	elsewhere.Namespace = "lab"
	l := logOf(t, join("a", 1, 2), create("first", request("g", 1), nil), remove("first"), create("second", request("g", 1), nil), create("other", elsewhere, nil))
	l.settle("second", "a:0")
	l.take(bury("a", 1))
	for want, q := range map[string]*pb.EventQuery{
		"1 2 3 4 6 7 8 8":   {},
		"1 2 3 4 5 6 7 8 8": {AllNamespaces: true},
		"2 3 4 6 7 8":       {Group: "g"},
		"2 3":               {Group: "first", Namespace: "lab"},
		"5":                 {Group: "g", Namespace: "lab"},
		"1 8 8":             {Node: "a"},
		"7 8 8":             {After: 6},
		"6 7 8 8":           {SinceUnixNano: 6e9},
		"7 8":               {Group: "g", Last: 2},
	} {
		var got []uint64
		for _, e := range must(l.Events(q)).Events {
			got = append(got, e.Index)
		}
		if fmt.Sprint(got) != "["+want+"]" {
			t.Errorf("%v gives those of the entries %v, want %s", q, got, want)
		}
	}
	for _, q := range []*pb.EventQuery{{Job: "g"}, {Group: "h"}, {Node: "b"}} {
		if _, err := l.Events(q); !errors.Is(err, ErrNotFound) {
			t.Errorf("%v gives %v", q, err)
		}
	}
	if got := l.lines(&pb.EventQuery{After: 99}); len(got) != 9 || !strings.Contains(got[0], "gap: the cluster has a new ledger") {
		t.Errorf("a follower of another ledger gets %q", got)
	}
}

func TestCrashLoopKeepsItsFirstFailureAndPushesOutNothingElse(t *testing.T) {
	role := spec("r", "")
	role.MaxRestarts = 9999
	l := logOf(t, join("a", 1, 2), submit("other", "other", nil, spec("r", "")), submit("loop", "loop", nil, role))
	l.settle("loop", "a:0")
	for i := range uint32(2 * subjectShare) {
		l.take(set("loop", running, "r"), set("loop", crashed(pb.Instance_WAITING, i+1), "r"))
	}
	l.State = must(Restore(must(l.Snapshot())))

	l.wantEvents(&pb.EventQuery{Job: "other"}, `submitted: job "other" was submitted, with 1 worker`)
	got := l.lines(&pb.EventQuery{Job: "loop"})
	if len(got) != 2*subjectShare+2 || !strings.HasSuffix(got[1], "exit code 3; restart 1 of 9999 follows") || !strings.HasPrefix(got[2], `gap: job "loop" has had too many`) {
		t.Errorf("there are %d, which begin with %q", len(got), got[:4])
	}
	l.wantEvents(&pb.EventQuery{After: l.Index - 1}, `worker_failed: in job "loop", r rank 0 on node a failed: exit code 3; restart 512 of 9999 follows`)
}

func TestRoutineDoesNotPushOutTrouble(t *testing.T) {
	l := logOf(t, join("a", 1, 1), submit("bad", "bad", nil, spec("r", "")), stopJob("bad", pb.Job_FAILED), endJob("bad"))
	for i := range laneLength {
		l.take(create(fmt.Sprint("g", i), request("", 1), nil))
	}
	l.State = must(Restore(must(l.Snapshot())))
	l.wantEvents(&pb.EventQuery{Job: "bad"}, "gap: newer events have pushed out some from before this time", `failed: job "bad" failed: `)
	l.wantEvents(&pb.EventQuery{Group: "g7"}, `submitted: group "g7" asks for 1 bundle`)
	if got := l.lines(&pb.EventQuery{After: 2}); len(got) != laneLength+1 {
		t.Errorf("a follower that has missed nothing gets %d events, first %q", len(got), got[0])
	}
}

func TestLargeJobMakesFewShortEvents(t *testing.T) {
	const nodes, workers = 64, 64 * 8
	l, role := logOf(t), spec("r", "")
	role.Bundles, role.MinInstances = nil, 1
	var slots []string
	start := set("big", running, slices.Repeat([]string{"r"}, workers)...)
	for i := range workers {
		if i%8 == 0 {
			l.take(join(fmt.Sprint("n", 10+i/8), 1, 8))
		}
		role.Bundles, slots = append(role.Bundles, uint32(i)), append(slots, fmt.Sprintf("n%d:%d", 10+i/8, i%8))
		start.GetSetInstances().Updates[i].Index = uint32(i)
	}
	order := submit("big", "big", nil, role)
	order.GetSubmitJob().Request = request("", workers)
	l.take(order)
	l.settle("big", slots...)
	l.take(start, bury("n11", 1))
	l.wantEvents(&pb.EventQuery{Job: "big"},
		`submitted: job "big" was submitted, with 512 workers`,
		fmt.Sprintf(`placed: job "big" was placed on n10 (GPUs 0-7), n11 (GPUs 0-7), n12 (GPUs 0-7), n13 (GPUs 0-7) and %d more`, nodes-4),
		`confirmed: job "big" holds its bundles`,
		`started: job "big" started 512 workers of role "r"`,
		`lost: job "big" lost bundles 8-15 with node n11`,
		`degraded: job "big" runs on with 504 of the 512 instances of role "r"`)

	death := bury("n12", 1)
	death.GetBuryNode().Cause = strings.Repeat("é\n", 1000)
	l.take(death)
	if got := must(Restore(must(l.Snapshot()))).journal[0].after(l.Index - 1)[0].Message; len(got) > maxMessage || strings.Contains(got, "\n") {
		t.Errorf("a long cause gives %q", got)
	}
}

func TestEachWaitIsToldOnce(t *testing.T) {
	l := New()
	for i := range maxFreshWaits + 3 {
		id := fmt.Sprint("g", i)
		if err := l.Apply(uint64(i+1), create(id, request("", 1), nil)); err != nil {
			t.Fatal(err)
		}
		l.ExplainPlacement(id, placement.Wait{Reason: "no room"})
	}
	<-l.WaitBegan()
	if order := l.TellWaits().GetTellWaits(); len(order.GetWaits()) != maxFreshWaits || order.More != 3 {
		t.Errorf("a burst is told as %d and %d more", len(order.GetWaits()), order.GetMore())
	}
	if l.ExplainPlacement("g0", placement.Wait{Reason: "less room"}); l.TellWaits() != nil {
		t.Error("other words for the same wait are told again")
	}
	if l.ExplainPlacement("g0", placement.Wait{Reason: "no node", Infeasible: true}); len(l.TellWaits().GetTellWaits().GetWaits()) != 1 {
		t.Error("it is not told that the group has turned infeasible")
	}
}
