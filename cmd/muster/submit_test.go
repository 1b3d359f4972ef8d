package main

import (
	"strings"
	"testing"

	"github.com/muster/muster/cmd/internal/cli"
)

// piped is muster with text on its standard input.
func (s shell) piped(text string, code int, line string) output {
	s.t.Helper()
	var stdout, stderr strings.Builder
	root := newRoot()
	root.SetArgs(strings.Fields(line))
	root.SetIn(strings.NewReader(text))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	if got := cli.Run(s.ctx, root); got != code {
		s.t.Fatalf("muster %s exited with %d, want %d\n%s%s", line, got, code, &stdout, &stderr)
	}
	return output{s.t, stdout.String(), stderr.String()}
}

func TestAJobIsSubmittedFromStandardInput(t *testing.T) {
	s := onCluster(t)
	s.piped("{name: piped, working_dir: testdata, roles: {a: {command: [ls]}}}", 0, "job submit -f -").prints("piped")
	s.muster(0, "job logs piped --follow").prints("placement.json")
	s.piped("roles:\n  a: {comand: [ls]}", 2, "job submit -f -").says("standard input:2:")
	s.piped("{working_dir: missing, roles: {a: {command: [ls]}}}", 2, "job submit -f -").says("missing")
}
