package main

import (
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func runJob(t *testing.T) (string, error) {
	var out strings.Builder
	err := run(clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(2, 0)}).Context(), &out)
	return out.String(), err
}

func TestEveryVersionReachesEveryRank(t *testing.T) {
	out, err := runJob(t)
	if err != nil {
		t.Fatalf("%v, after:\n%s", err, out)
	}
	// A rank has 288 KiB, of which 128 are frozen.
	const whole, changed = ` on node \S+: 288.0 KiB over [^;\n]*, from `, ` on node \S+: 160.0 KiB over .*; 44% unchanged, from `
	for _, line := range []string{
		`version 1 to rollout rank 0` + whole + `trainer rank 0, trainer rank 1, trainer rank 2`,
		`version 2 to rollout rank 1` + changed + `trainer .*`,
		`version 2 to replica rank 0` + whole + `rollout rank 0`,
		`version 2 to replica rank 1` + whole + `rollout rank 1`,
		`version 3 to replica rank 0` + changed + `.*`,
		`2 instances serve version 4, and every byte was right`,
	} {
		if !regexp.MustCompile(`(?m)^` + line + `$`).MatchString(out) {
			t.Errorf("%q is not in:\n%s", line, out)
		}
	}
}

func TestOneWrongByteFailsTheJob(t *testing.T) {
	defer worker.Register("trainer", newTrainer(contents))
	worker.Register("trainer", newTrainer(func(tensor weights.Tensor, step uint64) []byte {
		data := contents(tensor, step)
		if tensor.Name == "layers.2.v" && tensor.Shards[0].Start[rows] == 0 && step == 3 {
			data[len(data)-1]++
		}
		return data
	}))
	if out, err := runJob(t); err == nil || !strings.Contains(err.Error(), "layers.2.qkv is wrong in version 3") {
		t.Errorf("got %v, after:\n%s", err, out)
	}
}
