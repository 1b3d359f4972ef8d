package main

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestThePolicyLearnsToAdd(t *testing.T) {
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(2, 2)})
	request, err := readRequest(nil)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	policy, err := train(cluster.Context(), request, &out)
	if err != nil {
		t.Fatal(err)
	}
	for a := range terms {
		for b := range terms {
			if p := policy.probabilities(a, b)[a+b]; p < 0.9 {
				t.Errorf("it gets %d + %d right with a probability of only %.2f", a, b, p)
			}
		}
	}
	for _, line := range []string{
		"trainer 1 is in bundle 1: node node-0, GPU 1", "rollout 1 is in bundle 1: node node-0, GPU 1", "reward 0 is in bundle 2: node node-1, GPU 0",
		"sampler 0 is in bundle 4: node node-0\n", "sampler 1 is in bundle 5: node node-1\n",
	} {
		if !strings.Contains(out.String(), line) {
			t.Errorf("%q is not in:\n%s", line, &out)
		}
	}
	if left, err := cluster.Client().Groups(t.Context(), client.GroupFilter{}); err != nil || len(left) > 0 {
		t.Errorf("the job has left %v behind (%v)", left, err)
	}
}
