package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/cmd/internal/cli"
)

func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Setenv("MUSTER_TOKEN_FILE", filepath.Join(os.TempDir(), "no-such-token")) // Without a test cluster, nothing is dialled.
	os.Unsetenv("MUSTER_TOKEN")
	os.Unsetenv("MUSTER_NAMESPACE")
	goleak.VerifyTestMain(m)
}

// shell runs the command in this process.
type shell struct {
	t   *testing.T
	ctx context.Context
}

func onCluster(t *testing.T) shell {
	t.Parallel()
	return shell{t, clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(2, 2)}).Context()}
}

type output struct {
	t              *testing.T
	stdout, stderr string
}

// muster runs the words of line and then those of rest, and checks the exit code.
func (s shell) muster(code int, line string, rest ...string) output {
	s.t.Helper()
	var stdout, stderr strings.Builder
	if got := s.run(&stdout, &stderr, append(strings.Fields(line), rest...)); got != code {
		s.t.Fatalf("muster %s exited with %d, want %d\n%s%s", line, got, code, &stdout, &stderr)
	}
	return output{s.t, stdout.String(), stderr.String()}
}

func (s shell) run(stdout, stderr io.Writer, args []string) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	return cli.Run(s.ctx, root)
}

func (s shell) file(text string) string {
	path := filepath.Join(s.t.TempDir(), "input.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

func (o output) prints(parts ...string) output { o.t.Helper(); return o.has(o.stdout, parts) }
func (o output) says(parts ...string) output   { o.t.Helper(); return o.has(o.stderr, parts) }

func (o output) has(text string, parts []string) output {
	o.t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			o.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
	return o
}

// holds checks values in the JSON output, each given as "path.to.0.key=value". It goes by the names in the JSON, not by the Go types.
func (o output) holds(facts ...string) {
	o.t.Helper()
	var document any
	if err := json.Unmarshal([]byte(o.stdout), &document); err != nil {
		o.t.Fatalf("%v in:\n%s", err, o.stdout)
	}
	for _, fact := range facts {
		path, want, _ := strings.Cut(fact, "=")
		value := document
		for step := range strings.SplitSeq(path, ".") {
			if list, ok := value.([]any); ok && int(step[0]-'0') < len(list) {
				value = list[step[0]-'0']
			} else {
				object, _ := value.(map[string]any)
				value = object[step]
			}
		}
		if got := fmt.Sprint(value); got != want {
			o.t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestGroupsAndPlans(t *testing.T) {
	s := onCluster(t)
	s.muster(0, "group list --json").prints("[]")
	trainer := s.file("name: trainer\nstrategy: STRICT_SPREAD\nbundles: [{GPU: 2}, {GPU: 0.5, CPU: 4}]")
	s.muster(0, "plan --json -f", trainer).holds("state=CREATED", "bundles.0.gpus=[0 1]")
	s.muster(0, "group create --json -f", trainer).holds("name=trainer", "state=CREATED", "bundles.1.index=1", "bundles.1.node=node-1", "bundles.1.gpus=[0]", "reason=<nil>")
	s.muster(1, "group create -f", trainer).says("already exists")
	s.muster(0, "group show trainer").prints("State: CREATED", "0 node-0 0,1 (simulated) GPU 2")
	s.muster(0, "nodes").prints("node-1 ALIVE", "1.5/2 60/64", "Simulated GPU")
	nodes := s.muster(0, "nodes --json")
	nodes.holds("0.name=node-0", "0.state=ALIVE", "0.resources.GPU=2", "0.available.GPU=0", "0.labels.muster/node=node-0", "1.gpus.0.available=0.5")

	offline := shell{t, t.Context()}
	offline.muster(0, "plan --json --nodes", s.file(nodes.stdout), "-f", s.file("bundles: [{GPU: 1}]")).holds("bundles.0.node=node-1", "bundles.0.gpus=[1]")
	offline.muster(3, "plan --json --nodes", s.file(nodes.stdout), "-f", trainer).holds("state=PENDING", "infeasible=<nil>")

	s.muster(3, "group create --json -f", s.file("name: huge\nbundles: [{GPU: 8}]")).says("stays queued").holds("state=PENDING", "infeasible=true", "bundles.0.gpus=[]")
	s.muster(3, "group create --wait 50ms -f", s.file("name: next\nbundles: [{GPU: 2}]")).prints(`group "trainer" holds`)
	s.muster(0, "group remove trainer")
	s.muster(0, "group create --wait 1m -f", s.file("bundles: [{GPU: 2}]"))
	s.muster(0, "group list --json").holds("0.name=huge", "1.name=next", "1.bundles.0.node=node-0")
	s.muster(0, "group list --all").prints("REMOVED", "infeasible: bundle 0 needs 8 GPUs")
	s.muster(1, "group remove other").says(`"other" not found`)
}

func TestRunStreamsLinesAndPassesOnTheExitCode(t *testing.T) {
	s := onCluster(t)
	s.muster(0, "run --workers 2 --gpus 1 --strategy strict-spread --env A=b -- sh -c", `echo $MUSTER_NODE $A; echo warning >&2`).
		prints("[0] node-0 b", "[1] node-1 b").says("[0] warning", "[1] warning")
	s.muster(42, "run --workers 2 --max-restarts 1 sh -c", `[ $RANK = 0 ] && exec sleep 600; sleep 0.2; echo no memory >&2; exit 42`).
		says("rank 1", "exit code 42; its last lines:")
	s.muster(137, "run sh -c", `kill -9 $$`).says("SIGKILL")
	s.muster(1, "run no-such-program").says("cannot start", "no-such-program")
	s.muster(3, "run --gpus 4 --wait 0 true").says("needs 4 GPUs", "withdrawn")
	s.muster(0, "run --gpus 2 --wait 0 true")

	long := s.muster(0, "run sh -c", `head -c 200000 /dev/zero | tr '\0' x`).stdout
	if long != "[0] "+strings.Repeat("x", 200000)+"\n" {
		t.Errorf("a long line came as %d lines of %d bytes", strings.Count(long, "\n"), len(long))
	}
}

func TestJobCommands(t *testing.T) {
	s := onCluster(t)
	s.muster(0, "job submit --wait 1m -f", s.file(`
name: serve
roles:
  server: {resources: {GPU: 1}, command: [sleep, "600"]}
  check: {after: [server], command: [sh, -c, "echo checked >&2; exit 3"], workers: 2, instance_size: 1, min_instances: 1}
`)).prints("serve")
	s.muster(0, "job logs serve --follow").prints("0] checked")
	s.muster(1, "job wait serve --json").says("exit code 3").holds("state=FAILED", "failure.exit_code=3", "failure.role=check")
	s.muster(0, "job status serve").prints("State: FAILED", "server 0 0 EXITED", "failed first: checked")

	s.muster(0, "run --detach --name idle --wait 1m -- sh -c", "echo up; exec sleep 600").prints("idle")
	s.muster(1, "job wait idle --timeout 10ms").says("still RUNNING")
	c, err := client.Dial(s.ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	idle, err := c.Job(s.ctx, "idle")
	if err != nil {
		t.Fatal(err)
	}
	for info, err := range idle.Watch(s.ctx) {
		if err != nil || len(info.Endpoints()) > 0 {
			break
		}
	}
	s.muster(0, "job endpoints idle --json").holds("0.role=worker", "0.rank=0", "0.address=127.0.0.1")
	s.muster(0, "run --detach --name huge --gpus 8 true").says("stays queued")
	s.muster(3, "job wait huge --timeout 10ms").says("needs 8 GPUs")
	s.muster(0, "job stop idle")
	s.muster(0, "job endpoints idle --json").prints("[]")
	s.muster(0, "job list --json").holds("0.state=FAILED", "1.state=STOPPED", "2.state=PENDING", "2.infeasible=true")
	s.muster(1, "job status other").says("muster job list")
}

func TestBadInputIsRefusedInOneLineWithNoCluster(t *testing.T) {
	s := shell{t, t.Context()}
	for says, args := range map[string][]string{
		`did you mean "group"`:                 {"grup"},
		`unknown command "destroy"`:            {"group", "destroy", "x"},
		"unknown flag: --gpu":                  {"run", "--gpu", "1", "true"},
		"NAME is missing":                      {"job", "stop"},
		`unexpected argument "x"`:              {"nodes", "x"},
		"give the command":                     {"run", "--workers", "2"},
		"--workers is 0":                       {"run", "--workers", "0", "true"},
		"65,536":                               {"run", "--workers", "70000", "true"},
		"whole GPUs":                           {"run", "--gpus", "1.5", "true"},
		"negative":                             {"run", "--gpus", "-1", "true"},
		"finite":                               {"run", "--gpus", "NaN", "true"},
		"--cpus":                               {"run", "--cpus", "0", "true"},
		"--strategy":                           {"run", "--strategy", "dense", "true"},
		"--wait":                               {"run", "--wait", "soon", "true"},
		"use --gpus":                           {"run", "--resource", "gpu=1", "true"},
		"NAME=VALUE":                           {"run", "--env", "A", "true"},
		"needs the name of a file":             {"plan"},
		"missing.yaml":                         {"group", "create", "-f", "missing.yaml"},
		"no-job.yaml":                          {"job", "submit", "-f", "no-job.yaml"},
		"input.yaml:2: bundle 0: CPU is -1":    {"group", "create", "-f", s.file("name: x\nbundles: [{CPU: -1}]")},
		`input.yaml:3: unknown field "comand"`: {"job", "submit", "-f", s.file("roles:\n  a:\n    comand: [x]")},
		"input.yaml:1":                         {"plan", "-f", s.file("bundles: [{CPU: 1}]"), "--nodes", s.file(`[{"name": "a"}]`)},
		"--deadline":                           {"node", "drain", "a", "--deadline", "-1s"},
		"BUNDLE is missing":                    {"group", "shrink", "g"},
		`"last" is not a bundle's index`:       {"group", "shrink", "g", "last"},
		"ROLE=N is missing":                    {"job", "scale", "j"},
		`"r=two" is not ROLE=N`:                {"job", "scale", "j", "r=two"},
		`"r=0" is not ROLE=N`:                  {"job", "scale", "j", "r=0"},
		`role "r" is given twice`:              {"job", "scale", "j", "r=1", "r=2"},
		"--namespace: ":                        {"group", "list", "-n", "a b"},
		`the file says "a"`:                    {"group", "create", "-n", "b", "-f", s.file("namespace: a\nbundles: [{CPU: 1}]")},
		`the file says "c"`:                    {"job", "submit", "-n", "b", "-f", s.file("namespace: c\nroles: {r: {command: [x]}}")},
		"priority is 2000000000":               {"run", "--priority", "2000000000", "true"},
		"--selector":                           {"run", "--selector", "H100", "true"},
		"not an address":                       {"nodes", "--address", "a b"},
	} {
		if out := s.muster(cli.BadInput, "", args...).says(says); strings.Count(out.stderr, "\n") != 1 || out.stdout != "" {
			t.Errorf("%q gave %q and %q", args, out.stdout, out.stderr)
		}
	}
}

func TestEveryCommandHasHelp(t *testing.T) {
	s := shell{t, t.Context()}
	for _, line := range slices.Concat([]string{"", "nodes", "plan", "run"},
		strings.Split("group,group create,group list,group show,group remove,group logs,group grow,group shrink,node,node drain,node resume", ","),
		strings.Split("job,job submit,job list,job status,job logs,job endpoints,job wait,job stop,job scale", ",")) {
		s.muster(0, line, "--help").prints(strings.TrimSpace("Usage: muster " + line))
	}
}
