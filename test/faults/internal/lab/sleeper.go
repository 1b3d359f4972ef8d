//go:build faults

package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

// Sleeper submits a job whose worker needs its shipped folder, and waits for that to start.
func (r Rig) Sleeper(c *client.Client, name string, gpus float64, restarts int) {
	r.Helper()
	dir := r.TempDir()
	r.Check(os.WriteFile(filepath.Join(dir, "run"), fmt.Appendf(nil, "echo $$ $MUSTER_GENERATION >>%s; exec sleep 600", r.Path(name+".starts")), 0o600))
	spec := job.Spec{Name: name, WorkingDir: dir, Roles: []job.Role{
		{Name: "main", Command: []string{"sh", "run"}, Resources: placement.Resources{"GPU": gpus}, MaxRestarts: restarts},
	}}
	j, err := c.Submit(r.Ctx, spec)
	r.Check(err)
	r.Started(name, 1)
	r.Eventually("the ledger to know of the worker", func() bool {
		info, err := j.Info(r.Ctx)
		return err == nil && len(info.Workers) == 1 && info.Workers[0].State == client.WorkerReady
	})
}

// A Run is one run of a sleeper's worker.
type Run struct{ PID, Generation int }

// Runs reports whether its process still exists.
func (s Run) Runs() bool { return syscall.Kill(s.PID, 0) == nil }

// Starts returns the runs of a sleeper's worker so far.
func (r Rig) Starts(name string) (all []Run) {
	text, _ := os.ReadFile(r.Path(name + ".starts"))
	for line := range strings.Lines(string(text)) {
		var s Run
		if _, err := fmt.Sscanln(line, &s.PID, &s.Generation); err == nil {
			all = append(all, s)
		}
	}
	return all
}

// Started waits for a sleeper's nth start.
func (r Rig) Started(name string, n int) Run {
	r.Helper()
	r.Eventually(fmt.Sprint("start ", n, " of ", name), func() bool { return len(r.Starts(name)) >= n })
	return r.Starts(name)[n-1]
}

// Undisturbed checks that the sleeper called "keep" has never been stopped.
func (r Rig) Undisturbed() {
	r.Helper()
	if starts := r.Starts("keep"); len(starts) != 1 || !starts[0].Runs() {
		r.Fatalf("the worker has been stopped; its starts are %v", starts)
	}
}
