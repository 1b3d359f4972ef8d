//go:build faults

// Package processes tests the real binaries through the deaths, hangs and floods of workers, drivers and
// nodes. The test program is also the actors' and the drivers'. Run it by `make test-faults`.
package processes

import (
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/test/faults/internal/lab"
	"github.com/muster/muster/worker"
)

func TestMain(m *testing.M) {
	for kind, construct := range map[string]worker.Constructor{"talker": newTalker, "reducer": newReducer, "model": newModel, "engine": newEngine} {
		worker.Register(kind, construct)
	}
	worker.Main()
	if name := os.Getenv(driverVariable); name != "" {
		drive(name)
	}
	lab.Main(m)
}

// A cluster is a head, a node called a with 8 simulated GPUs, and a client.
type cluster struct {
	lab.Rig
	*client.Client
	address    string
	head, node *lab.Process
}

// startCluster starts the node through a wrapper, if there is one.
func startCluster(r lab.Rig, timeouts string, wrapper ...string) cluster {
	c := cluster{Rig: r, address: lab.Address()}
	c.head = r.Start("head --data-dir head --listen %s --timeouts %s", c.address, timeouts)
	c.node = r.Under(wrapper...).Start("node --name a --data-dir a --simulate-gpus 8 --cpus 1000 --stop-grace 200ms --join %s --timeouts %s", c.address, timeouts)
	c.node.Prints("joined the cluster")
	c.Client = r.Dial(c.address)
	return c
}

// sideBySide runs a subtest for each case, all at once: they mostly wait, and t.Parallel goes by the number of CPUs.
func sideBySide[C any](t *testing.T, c cluster, cases []C, run func(cluster, C)) {
	var all sync.WaitGroup
	defer all.Wait()
	for _, one := range cases {
		all.Go(func() {
			t.Run(fmt.Sprint(one), func(t *testing.T) {
				own := c
				own.TB = t
				run(own, one)
			})
		})
	}
}

// script writes a shell script, and returns its path.
func (c cluster) script(name, text string) string {
	c.Check(os.WriteFile(c.Path(name), []byte(text), 0o600))
	return c.Path(name)
}

func (c cluster) submit(role job.Role) *client.Job {
	c.Helper()
	role.Name = "main"
	j, err := c.Submit(c.Ctx, job.Spec{Roles: []job.Role{role}})
	c.Check(err)
	return j
}

func (c cluster) info(j *client.Job) client.JobInfo {
	c.Helper()
	info, err := j.Info(c.Ctx)
	c.Check(err)
	return info
}

// spawn starts actors that are stopped when the test ends.
func (c cluster) spawn(kind string, count int, opts ...client.SpawnOption) client.Actors {
	c.Helper()
	group, err := c.Reserve(c.Ctx, placement.Request{Bundles: placement.Repeat(count, placement.Resources{"CPU": 1})})
	c.Check(err)
	actors, err := group.Spawn(c.Ctx, kind, opts...)
	c.Check(err)
	return actors
}

func call[R any](c cluster, actor *client.Actor, request any) R {
	c.Helper()
	result, err := client.Call[R](c.Ctx, actor, request)
	c.Check(err)
	return result
}

// says checks the text of an error or a status.
func (c cluster) says(what string, text any, pattern string) {
	c.Helper()
	if !regexp.MustCompile(pattern).MatchString(fmt.Sprint(text)) {
		c.Errorf("%s is %q, want %q", what, fmt.Sprint(text), pattern)
	}
}
