package ledger

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func TestSummaryNamesOnlyTheFirstOfTheQueueAndTheWorstProblems(t *testing.T) {
	l := logOf(t, submit("bad", "bad", nil, spec("r", "")), stopJob("bad", pb.Job_FAILED), endJob("bad"))
	for i := range 100 {
		name := fmt.Sprint("x", 100+i)
		l.take(join(name, 1, 1), bury(name, 1), create(name, ranked(name, 1, int32(i%3)), nil))
	}
	sum := New().Summary(l.State, 60e9)
	if len(sum.Waits) != maxSummarised || sum.WaitCount != 100 || len(sum.Problems) != maxSummarised || sum.ProblemCount != 101 {
		t.Fatalf("it has %d of %d waits, and %d of %d problems", len(sum.Waits), sum.WaitCount, len(sum.Problems), sum.ProblemCount)
	}
	for i, entry := range l.Waiting()[:maxSummarised] {
		if sum.Waits[i].Id != entry.ID || sum.Problems[i].Name != fmt.Sprint("x", 100+i) {
			t.Errorf("number %d: %s waits, not %s; the problem is %q", i, sum.Waits[i].Id, entry.ID, sum.Problems[i].Message)
		}
	}
	if later := New().Summary(l.State, 60e9+recently); later.ProblemCount != 100 || later.Jobs.Failed != 1 {
		t.Errorf("an old failure leaves %d problems, and counts as %v", later.ProblemCount, later.Jobs)
	}
}

func BenchmarkSummary(b *testing.B) {
	l := logOf(b)
	for i := range 10_000 {
		l.take(join(fmt.Sprint("n", i), 1, 8))
	}
	for i := range 100_000 {
		id := fmt.Sprint("g", i)
		if l.take(create(id, request("", 1), nil)); i < 80_000 {
			l.settle(id, fmt.Sprintf("n%d:%d", i/8, i%8))
		}
	}
	for b.Loop() {
		New().Summary(l.State, 0)
	}
}
