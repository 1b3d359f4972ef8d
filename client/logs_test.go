package client_test

import (
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/job"
)

func TestALogBudgetLeavesOnlyTheLastLines(t *testing.T) {
	t.Parallel()
	ctx := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(1, 0)}).Context()
	setting := attach.From(ctx)
	setting.LogBudget = 4096
	c, err := client.Dial(attach.With(ctx, setting))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	counter, err := c.Submit(ctx, job.Spec{Roles: []job.Role{{Name: "count", Workers: 1, Command: []string{"seq", "5000"}}}})
	if err == nil {
		err = counter.Wait(ctx)
	}
	if err != nil {
		t.Fatal(err)
	}
	var texts []string
	for line, err := range counter.Logs(ctx) {
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, line.Text)
	}
	if len(texts) < 50 || len(texts) > 500 || texts[len(texts)-1] != "5000" {
		t.Errorf("read %d lines, which end with %q", len(texts), texts[max(0, len(texts)-1):])
	}
}
