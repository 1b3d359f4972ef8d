package main

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func TestARunSucceedsOnlyIfSomethingPassedAndNothingFailed(t *testing.T) {
	r := newReport(io.Discard)
	r.add(notRun, "a", "")
	if r.conclude() {
		t.Error("a run of nothing succeeded")
	}
	r.judge("b", "", nil)
	if !r.conclude() {
		t.Error("a good run failed")
	}
	r.judge("c", "", errors.New("broken"))
	if r.conclude() {
		t.Error("a run with a failure succeeded")
	}
}

func TestASuitePassesOnlyIfItsTestsRan(t *testing.T) {
	const output = `=== RUN   TestA
=== RUN   TestA/two
    a_test.go:7: this machine has one GPU
=== NAME  TestA
    a_test.go:9: other words
--- PASS: TestA (0.00s)
    --- SKIP: TestA/two (0.00s)
PASS
`
	passes, skips, err := suite{tests: []string{"TestA"}}.tally(output)
	if passes != 1 || !slices.Equal(skips, []skip{{"TestA/two", "this machine has one GPU"}}) || err != nil {
		t.Errorf("got %d, %v, %v", passes, skips, err)
	}
	if _, _, err := (suite{tests: []string{"TestA", "TestB"}}).tally(output); err == nil || !strings.Contains(err.Error(), "TestB") {
		t.Errorf("got %v for a test that did not run", err)
	}
	if _, _, err := (suite{tests: []string{"TestA"}}).tally("--- SKIP: TestA (0.00s)\n"); err == nil {
		t.Error("a suite of skips passed")
	}
}
