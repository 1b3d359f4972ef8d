//go:build faults

package heads

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/test/faults/internal/lab"
	"github.com/muster/muster/test/stored"
)

var addFixture = flag.Bool("add-fixture", false, "keep this release's fixture in test/stored/testdata, which must have none yet")

// It runs with the suite, so that it still works on the day of a release. Package stored says what it records.
func TestFixtureIsRecorded(t *testing.T) {
	r, at := newRig(t), lab.Address()
	r.Check(os.Mkdir(r.Path("fixture"), 0o700))
	startHead := func(folder string) *lab.Process {
		return r.Start("head --data-dir fixture/%s --listen %s --timeouts repair=1h", folder, at).Prints("leading")
	}
	record := func(name string, value any, err error) {
		text, encodeErr := json.MarshalIndent(value, "", " ")
		r.Check(err, encodeErr, os.WriteFile(r.Path("fixture", name+".json"), text, 0o600))
	}
	recordLedger := func(name, snapshot string) {
		file, err := os.Open(r.Path(snapshot))
		r.Check(err)
		defer file.Close()
		ledger, err := stored.ReadLedger(file)
		record(name, ledger, err)
	}
	stopHead := func(head *lab.Process, folder string) {
		head.Kill().Start("muster snapshot save salvaged --data-dir fixture/%s", folder).Exits(0, "")
		recordLedger(folder, "salvaged")
	}

	head := startHead("founder")
	node := r.startSmallNode("a", "fixture/node", at)
	c := r.Dial(at)
	r.reachEveryState(c, at, "first")
	r.Start("muster snapshot save fixture/saved.snapshot --address %s", at).Exits(0, "")
	recordLedger("saved.snapshot", "fixture/saved.snapshot")
	stopHead(head, "founder")

	r.Start("muster snapshot restore fixture/saved.snapshot --data-dir fixture/head").Exits(0, "")
	head = startHead("head")
	r.reachEveryState(c, at, "second")
	view, err := stored.ReadView(r.Ctx, c)
	record("view", view, err)
	logs, err := stored.ReadLogs(r.Ctx, c, view.Jobs)
	record("logs", logs, err)
	stopHead(head, "head")
	node.Kill()

	files, err := stored.Files(r.Path("fixture"))
	r.Check(err)
	r.tellsNothingOfThisMachine(files)
	if *addFixture && !t.Failed() {
		r.Check(stored.Pack(filepath.Join("../../stored/testdata", release.Version+".tar.gz"), files))
	}
}

func (r rig) startSmallNode(name, folder, head string) *lab.Process {
	return r.Start("node --name %s --data-dir %s --simulate-gpus 8 --cpus 64 --memory 64GiB --label zone=%[1]s --stop-grace 1h --join %[3]s",
		name, folder, head).Prints("joined the cluster")
}

// reachEveryState adds a group and a job in each state, and a drained and a dead node. Each is named for the round and its state.
func (r rig) reachEveryState(c *client.Client, head, round string) {
	lost := r.startSmallNode(round+"-DEAD", round+"-DEAD", head)
	r.startSmallNode(round+"-DRAINING", round+"-DRAINING", head)
	r.Check(c.Drain(r.Ctx, round+"-DRAINING"))
	for state, zone := range map[client.GroupState]string{
		client.GroupPending: "nowhere", client.GroupCreated: "a", client.GroupRescheduling: round + "-DEAD", client.GroupRemoved: "a",
	} {
		request := placement.Request{
			Name: fmt.Sprint(round, "-", state), Namespace: round, Priority: 3, Strategy: placement.Spread,
			Bundles: []placement.Resources{{"GPU": 0.5}, {"CPU": 2, "memory": 1 << 30}}, Selectors: []placement.Selector{{"zone": "a"}, {"zone": zone}},
		}
		create := c.Reserve
		if state == client.GroupPending {
			create = c.Create
		}
		group, err := create(r.Ctx, request, client.Detached())
		if r.Check(err); state == client.GroupRemoved {
			r.Check(group.Release(r.Ctx))
		}
	}
	lost.Kill()

	for state, script := range map[client.JobState]string{
		client.JobPending: "", client.JobSucceeded: "exit 0", client.JobFailed: "echo it fails >&2; exit 7", client.JobStopped: "exec sleep 600",
		client.JobRunning: "exec sleep 600", client.JobStopping: "exec sleep 600",
	} {
		r.submitUntil(c, head, fmt.Sprint(round, "-job-", state), state, script)
	}

	r.Eventually("every state", func() bool {
		view, err := stored.ReadView(r.Ctx, c)
		r.Check(err)
		astray := func(name string, state any) bool {
			return name != "a" && !strings.HasSuffix(name, fmt.Sprint("-", state))
		}
		return !slices.ContainsFunc(view.Nodes, func(n client.NodeInfo) bool { return astray(n.Name, n.State) }) &&
			!slices.ContainsFunc(view.Groups, func(g client.GroupInfo) bool { return g.Job == "" && astray(g.Name, g.State) }) &&
			!slices.ContainsFunc(view.Jobs, func(j client.JobInfo) bool { return astray(j.Name, j.State) })
	})
}

// submitUntil sets a job on its way to a state. At each start, its worker adds a line to a file in its working folder, and prints that file.
func (r rig) submitUntil(c *client.Client, head, name string, state client.JobState, script string) {
	script = `echo "$NAME has started" >>kept; cat kept; ` + script
	role := job.Role{
		Name: "main", Command: []string{"sh", "run"}, Env: map[string]string{"NAME": name}, MaxRestarts: 1,
		Resources: placement.Resources{"GPU": 1}, LabelSelector: placement.Selector{"zone": "a"},
	}
	switch state {
	case client.JobPending:
		role.Resources["GPU"] = 16
	case client.JobStopping:
		script = "trap '' TERM; " + script
	}
	dir := r.TempDir()
	r.Check(os.WriteFile(filepath.Join(dir, "run"), []byte(script), 0o600))
	j, err := c.Submit(r.Ctx, job.Spec{Name: name, WorkingDir: dir, Roles: []job.Role{role}})
	if r.Check(err); state == client.JobPending {
		return
	}
	r.Eventually("a line of "+name, func() bool {
		logs, err := stored.ReadLogs(r.Ctx, c, []client.JobInfo{{ID: j.ID(), Name: name}})
		r.Check(err)
		return len(logs[name]) > 0
	})
	if state == client.JobStopping || state == client.JobStopped {
		r.Start("muster job stop %s --address %s", name, head)
	}
}

func (r rig) tellsNothingOfThisMachine(files map[string]string) {
	host, err := os.Hostname()
	here, hereErr := os.Getwd()
	r.Check(err, hereErr)
	private := []string{lab.Token, r.Dir, here}
	if len(host) >= 8 { // A shorter one may be there by chance.
		private = append(private, host)
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		for _, text := range private {
			if strings.Contains(files[path], text) {
				r.Errorf("%s holds %q", path, text)
			}
		}
	}
}
