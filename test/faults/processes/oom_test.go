//go:build faults

package processes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/job"
	"github.com/muster/muster/test/faults/internal/lab"
)

// smallCgroup makes a cgroup of 128 MiB within this process's own, or returns "" where that is not allowed.
func smallCgroup(r lab.Rig) string {
	own, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		limit := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[fields[1]]
		parent := filepath.Join("/sys/fs/cgroup", fields[1], fields[2])
		if _, err := os.Stat(filepath.Join(parent, "cgroup.procs")); err != nil || limit == "" {
			continue
		}
		dir := filepath.Join(parent, filepath.Base(r.Dir))
		if os.Mkdir(dir, 0o755) != nil {
			continue
		}
		r.Cleanup(func() { r.Check(os.Remove(dir)) })
		if os.WriteFile(filepath.Join(dir, limit), fmt.Append(nil, 128*mib), 0) == nil {
			_ = os.WriteFile(filepath.Join(dir, "memory.swap.max"), []byte("0"), 0) // Each version has one of these.
			_ = os.WriteFile(filepath.Join(dir, "memory.swappiness"), []byte("0"), 0)
			return dir
		}
	}
	return ""
}

// ends runs a script as a job, and checks how that ends.
func (c cluster) ends(script, pattern string) {
	c.Helper()
	c.says("the end of "+script, c.submit(job.Role{Command: []string{"sh", "-c", script}}).Wait(c.Ctx), pattern)
}

func TestRealOOMKillIsNamed(t *testing.T) {
	r := lab.New(t)
	cgroup := smallCgroup(r)
	if cgroup == "" {
		t.Skip("no memory cgroup can be made here; TestOOMKillIsNamedFromTheMachinesCount stands in")
	}
	c := startCluster(r, "default", "sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, cgroup)
	const hog = "dd if=/dev/zero of=/dev/null bs=512M count=1"
	c.ends("exec "+hog, "killed by SIGKILL, probably out of memory: .* in the node's cgroup$")
	c.ends(hog+"; exit 3", "exit code 3, soon after a process in the node's cgroup ran out of memory")
	c.ends("kill -9 $$", "killed by SIGKILL$")
	// Each of these is smaller than the node, which must not be the kernel's choice.
	c.ends("for i in $(seq 40); do (dd if=/dev/zero of=/dev/null bs=6M count=300 || kill $$) & done; wait", "ran out of memory")

	tree := c.plant()
	c.ends(fmt.Sprintf("sh %s & until [ -s %[1]s.hops ]; do sleep 0.01; done; exec %s", tree.path, hog), "probably out of memory")
	tree.wantGone()
}

// The node sees no cgroup, and a file in place of the kernel's counters.
func TestOOMKillIsNamedFromTheMachinesCount(t *testing.T) {
	r := lab.New(t)
	r.Check(os.WriteFile(r.Path("vmstat"), []byte("oom_kill 7\n"), 0o600))
	const disguise = `mount --bind vmstat /proc/vmstat && { [ ! -d /sys/fs/cgroup ] || mount -t tmpfs none /sys/fs/cgroup; } && exec "$@"`
	c := startCluster(r, "default", "unshare", "--mount", "sh", "-c", disguise, "sh")
	c.ends("echo oom_kill 8 >"+r.Path("vmstat")+"; kill -9 $$", "killed by SIGKILL, probably out of memory: .* on the machine$")
	c.ends("kill -9 $$", "killed by SIGKILL$")
}
