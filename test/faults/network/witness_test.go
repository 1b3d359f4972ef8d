//go:build faults

package network

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/worker"
)

// Workers are witnesses that do not rely on Muster. In the rig's folder, each locks a file for its GPU until its
// last process is gone, notes its start in "starts", and writes what it must never see to "violations".
const folderVariable = "WITNESS_FOLDER"

// lingering is how long a worker takes to stop, so that a GPU that is handed on too early is still in use.
const lingering = 300 * time.Millisecond

func testify(file, format string, args ...any) {
	f, err := os.OpenFile(filepath.Join(os.Getenv(folderVariable), file), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		panic(err)
	}
	defer f.Close()
	fmt.Fprintf(f, format+"\n", args...)
}

func violation(w *worker.Worker, format string, args ...any) {
	testify("violations", "%s %v: %s", time.Now().Format(time.StampMilli), w, fmt.Sprintf(format, args...))
}

// newTenant is an actor that only uses its GPU.
func newTenant(_ context.Context, w *worker.Worker) error {
	gpu := fmt.Sprint(w.Node(), "-gpu", w.GPUs()[0].Index)
	lock, err := syscall.Open(filepath.Join(os.Getenv(folderVariable), gpu), syscall.O_CREAT|syscall.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	if syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		violation(w, "%s has another user", gpu)
	}
	testify("starts", "%s %s", w.Role(), w.Node())
	return w.OnStop(func() error {
		time.Sleep(lingering)
		return nil
	})
}

// tenantScript does the same for a job. Its lock is shared by a grandchild in a session of its own.
var tenantScript = fmt.Sprintf(`
cd "$%s"
gpu=$MUSTER_NODE-gpu$MUSTER_GPUS
exec 9>"$gpu"
flock -n -E 99 9
[ $? != 99 ] || echo "$(date +%%T.%%3N) job $MUSTER_JOB: $gpu has another user" >>violations
(setsid sleep infinity &)
trap 'sleep %v; exit' TERM
echo "$MUSTER_ROLE $MUSTER_NODE" >>starts
sleep infinity & wait`, folderVariable, lingering.Seconds())

// tenants is a job of workers that each use a GPU, and restart alone. Its role has its name.
func (s *site) tenants(name string, workers int) job.Spec {
	return job.Spec{Name: name, Roles: []job.Role{{
		Name: name, Workers: workers, InstanceSize: 1, Resources: placement.Resources{"GPU": 1},
		Command: []string{"sh", "-c", tenantScript}, Env: map[string]string{folderVariable: s.Dir},
	}}}
}

// pinned is a job of one tenant, which runs on one node or not at all.
func (s *site) pinned(name string, to *member) job.Spec {
	spec := s.tenants(name, 1)
	spec.Roles[0].LabelSelector = placement.Selector{placement.NodeLabel: to.name}
	return spec
}

// run submits a job of tenants, and waits until they have started.
func (s *site) run(spec job.Spec) *client.Job {
	s.Helper()
	j, err := s.client.Submit(s.Ctx, spec)
	s.Check(err)
	s.awaitStarts(spec.Name, spec.Roles[0].Workers)
	return j
}

func (s *site) testimony(file string) string {
	text, _ := os.ReadFile(s.Path(file))
	return string(text)
}

// starts returns the node of each start of a role's workers.
func (s *site) starts(role string) (nodes []*member) {
	for line := range strings.Lines(s.testimony("starts")) {
		if node, found := strings.CutPrefix(line, role+" "); found {
			nodes = append(nodes, s.node(strings.TrimSpace(node)))
		}
	}
	return nodes
}

func (s *site) awaitStarts(role string, n int) []*member {
	s.Helper()
	s.Eventually(fmt.Sprint(n, " starts of ", role), func() bool { return len(s.starts(role)) >= n })
	return s.starts(role)
}

// gpusInUse counts the GPUs whose files the processes on a node's machine have open.
func (m *member) gpusInUse() int {
	used := map[string]bool{}
	for pid := range m.processes() {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			if file, _ := os.Readlink(descriptor); strings.HasPrefix(filepath.Base(file), m.name+"-gpu") {
				used[file] = true
			}
		}
	}
	return len(used)
}

// bare fails if anything runs on a member's machine but the member.
func (m *member) bare() error {
	left := m.processes()
	if delete(left, m.process().Cmd.Process.Pid); len(left) > 0 {
		return fmt.Errorf("%s has processes that no bundle accounts for: %v", m, left)
	}
	return nil
}

func (s *site) noViolations() {
	s.Helper()
	if text := s.testimony("violations"); text != "" {
		s.Errorf("workers have seen what they never must:\n%s", text)
	}
}
