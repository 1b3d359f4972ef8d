//go:build torch

package torch

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/internal/machine"
	"github.com/muster/muster/placement"
)

const (
	bin   = "../../bin/"
	train = "../../examples/ddp/train.py"
)

// cluster is a head and a node on host a, and a node on host b.
type cluster struct {
	t   *testing.T
	env []string
}

// newCluster puts the head at an address of host a.
func newCluster(t *testing.T, head string, nodeFlags ...string) cluster {
	dir := t.TempDir()
	head = net.JoinHostPort(head, "7400")
	c := cluster{t, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "MUSTER_ADDRESS=" + head, "MUSTER_TOKEN=" + strings.Repeat("5a", 32)}}
	start(t, c.on("a", bin+"head", "--listen", head, "--data-dir", filepath.Join(dir, "head")))
	for _, host := range []string{"a", "b"} {
		start(t, c.on(host, append([]string{bin + "node", "--name", host, "--cpus", "2", "--data-dir", filepath.Join(dir, host)}, nodeFlags...)...))
	}
	return c
}

func (c cluster) on(host string, words ...string) *exec.Cmd {
	command := exec.CommandContext(patient(c.t), "ip", append([]string{"netns", "exec", host}, words...)...)
	command.Env = c.env
	return command
}

// output runs a command on host a, which must exit with code.
func (c cluster) output(code int, words ...string) string {
	c.t.Helper()
	command := c.on("a", words...)
	out, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code {
		c.t.Fatalf("%v gave %v, want exit code %d:\n%s", words, err, code, out)
	}
	return string(out)
}

// run is `muster run`, with one worker on each node unless the flags say otherwise.
func (c cluster) run(code int, flags string, command ...string) string {
	c.t.Helper()
	return c.output(code, append(strings.Fields(bin+"muster run --workers 2 --strategy STRICT_SPREAD "+flags+" --"), command...)...)
}

func (c cluster) sent(link string) int {
	return must(strconv.Atoi(strings.TrimSpace(c.output(0, "cat", "/sys/class/net/"+link+"/statistics/tx_bytes"))))(c.t)
}

func wantSameWeights(t *testing.T, output string, ranks int) {
	t.Helper()
	sum := find(t, output, fmt.Sprintf(`rank 0 of %d has weights that sum to (-?\d+\.\d+)$`, ranks))
	for rank := range ranks {
		find(t, output, fmt.Sprintf(`rank %d of %d has weights that sum to %s$`, rank, ranks, sum))
	}
}

func TestDDPRunsOverTheDataInterface(t *testing.T) {
	c := newCluster(t, "10.1.0.1", "--data-interface", "data")
	find(t, c.output(0, python, "-c", "import socket; print(socket.gethostbyname(socket.gethostname()))"), `^127\.`)
	control, data := c.sent("control"), c.sent("data")
	checkpoint := filepath.Join(t.TempDir(), "ddp.pt")
	output := c.run(0, "--workers 4 --strategy PACK", python, train, "--checkpoint", checkpoint)
	wantSameWeights(t, output, 4)
	find(t, output, `step 100: loss 0\.\d+`)
	// Each of 100 steps has 66 KiB of gradients.
	if control, data = c.sent("control")-control, c.sent("data")-data; data < 6<<20 || control > 1<<20 {
		t.Errorf("host a sent %d bytes on its data interface, and %d on the other", data, control)
	}
}

func TestDDPResumesOverIPv6(t *testing.T) {
	c := newCluster(t, "fd00::1")
	// The first attempt stops halfway, and its rank 1 fails once both have finished.
	output := c.run(0, "--max-restarts 1", "sh", "-c", `echo "at $MASTER_ADDR"
			"$@" --steps $((20 + 20 * TORCHELASTIC_RESTART_COUNT)) && [ $RANK$TORCHELASTIC_RESTART_COUNT != 10 ]`,
		"sh", python, train, "--checkpoint", filepath.Join(t.TempDir(), "ddp.pt"))
	find(t, output, `at fd00::[12]$`)
	_, resumed, _ := strings.Cut(output, "step 40: loss")
	find(t, output, `resuming after step 20`)
	find(t, resumed, `rank 0 of 2 has weights`)
}

func TestGangRestartsWithinItsBudgetAndTheFirstToFailIsNamed(t *testing.T) {
	output := newCluster(t, "10.1.0.1").run(1, "--max-restarts 1", python, "rank.py", "crash")
	find(t, output, `attempt 1 sums to 3`)
	find(t, output, `worker rank 1 on node .: .*; starting attempt 2`)
	find(t, output, `(?s)worker rank 1 on node .: [^\n]*; its last lines:.*RuntimeError: the loss is not a number`)
}

func TestSideGroupFormsWhenRank0HostsTheStore(t *testing.T) {
	output := newCluster(t, "10.1.0.1", "--worker-ports", "31000-31009").run(0, "--store rank0", python, "rank.py", "side")
	find(t, output, `(?s)the side group sums to 3.*the side group sums to 3`)
}

func TestWorkersGetEachVariableThatTorchrunSets(t *testing.T) {
	c := newCluster(t, "10.1.0.1", "--worker-ports", "31000-31009")
	// torchrun's own imports set some variables, which are not for its workers.
	before := c.output(0, python, "-c", "import os, torch.distributed.run; os.execvp('env', ['env'])")
	theirs := c.output(0, python, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--no-python", "env")
	find(t, theirs, `^TORCHELASTIC_RUN_ID=`)
	ours := c.run(0, "--strategy STRICT_PACK", "env")
	own := map[string]string{"MASTER_ADDR": `10\.1\.0\.[12]`, "MASTER_PORT": `3100\d`, "ROLE_NAME": "worker", "TORCHELASTIC_RUN_ID": ".+", "TORCHELASTIC_ERROR_FILE": "/.+"}
	for line := range strings.Lines(theirs) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if name == "" || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != "" || strings.Contains("\n"+before, "\n"+name+"=") {
			continue
		}
		if pattern, differs := own[name]; differs {
			value = pattern
		}
		find(t, ours, " "+name+"="+value+"$")
	}
}

func TestNodeWithNoPortForTheStoreSaysSo(t *testing.T) {
	c := newCluster(t, "10.1.0.1", "--worker-ports", "7400-7400") // The head has it.
	find(t, c.run(1, "--workers 1 --selector "+placement.NodeLabel+"=a", "true"), `node a cannot open the rendezvous store: no free port.*--worker-ports`)
}

func TestRankFindsItsOwnAddressAmongTheGroups(t *testing.T) {
	if os.Getenv("TORCH_TEST_HOSTS") != "b" {
		cluster{t, append(os.Environ(), "TORCH_TEST_HOSTS=b")}.output(0, "ip", "netns", "exec", "b", os.Args[0], "-test.run", t.Name())
		return
	}
	for want, hosts := range map[string][]string{"10.2.0.2": {"testhost", "10.2.0.1", "10.2.0.2"}, "fd00::2": {"fd00::1", "fd00::2"}} {
		if got := must(machine.OwnAddr(t.Context(), hosts))(t); got.String() != want {
			t.Errorf("among %v: got %v, want %s", hosts, got, want)
		}
	}
}
