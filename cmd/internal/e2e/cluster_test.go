package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/machine/ports"
)

// headAddress returns an address that stays free for a head, between its runs too.
func (m *machine) headAddress(host string) string {
	port, err := ports.Keep("127.0.0.1", ports.Range{})
	if err != nil {
		m.t.Fatal(err)
	}
	m.t.Cleanup(port.Release)
	address := net.JoinHostPort(host, strconv.Itoa(port.Number()))
	m.env = append(m.env, "MUSTER_ADDRESS="+address)
	return address
}

// shows runs a command until it prints text.
func (m *machine) shows(line, text string) {
	m.t.Helper()
	m.eventually(line+" to show "+text, func() bool {
		return strings.Contains(strings.Join(strings.Fields(m.start(line).exits(0).Output()), " "), text)
	})
}

func (m *machine) runs(command string) bool {
	return slices.ContainsFunc(m.survivors(), func(line string) bool { return strings.HasPrefix(line, command) })
}

func TestClusterThroughKillsAndRestarts(t *testing.T) {
	m := newMachine(t)
	address := m.headAddress("localhost")
	a := m.start("node --name a --data-dir a --simulate-gpus 2 --join", address)
	a.Prints("waiting for the cluster token")
	head := m.start("head --data-dir head --listen", address)
	a.Prints("joined the cluster")
	if info, err := os.Stat(filepath.Join(m.dir, ".config/muster/token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token file is %v (%v)", info, err)
	}
	b := m.start("node --name b --data-dir b --simulate-gpus 2 --join", a.address())
	b.Prints("joined the cluster")

	m.start("muster run --workers 4 --gpus 1 -- sh -c", "echo $MUSTER_NODE $LOCAL_RANK $CUDA_VISIBLE_DEVICES").exits(0, `\[0\] a 0 0,1`, `\[3\] b 1 0,1`)
	m.start("muster run --detach --name keep --gpus 2 -- sh -c", `setsid sleep 700$MUSTER_GENERATION & wait`).exits(0)
	m.eventually("the grandchild", func() bool { return m.runs("sleep 7001") })

	head.signal(syscall.SIGKILL).exits(-1)
	head = m.start("head --data-dir head --listen", address)
	head.Prints("leading the cluster")
	m.shows("muster job status keep", "READY a 0,1")
	m.start("muster run --workers 2 --strategy STRICT_SPREAD true").exits(0)
	if !m.runs("sleep 7001") {
		t.Error("a worker did not outlive its head")
	}

	a.signal(syscall.SIGKILL).exits(-1)
	m.eventually("the worker to move, and leave no orphan", func() bool { return m.runs("sleep 7002") && !m.runs("sleep 7001") })
	a = m.start("node --name a --data-dir a --simulate-gpus 2 --join", address)
	a.Prints("joined the cluster")

	attached := m.start("muster run --name attached -- sleep 8000")
	m.eventually("the attached job", func() bool { return m.runs("sleep 8000") })
	attached.signal(syscall.SIGKILL)
	m.start("muster job wait attached").exits(1, "client that created it is gone")
	attached = m.start("muster run -- sh -c", `trap 'echo saved; exit' TERM; echo up; sleep 8000 & wait`)
	attached.Prints("up")
	attached.signal(syscall.SIGINT).exits(130, "saved")

	a.signal(syscall.SIGTERM).exits(0)
	b.signal(syscall.SIGTERM).exits(0)
	m.shows("muster nodes", "left the cluster")
	head.signal(syscall.SIGTERM).exits(0)
	if left := m.survivors(); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}

	for _, size := range []int64{16384, 0} {
		if err := os.Truncate(filepath.Join(m.dir, "head/raft.db"), size); err != nil {
			t.Fatal(err)
		}
		m.start("head --data-dir head --listen", address).exits(1, "raft.db is damaged: it is (cut short|empty)")
	}
}

func TestIPv6(t *testing.T) {
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6 loopback:", err)
	}
	listener.Close()
	m := newMachine(t)
	m.env = append(m.env, "MUSTER_TOKEN="+strings.Repeat("6", 64))
	m.env = append(m.env, "MUSTER_ADDRESS="+m.start("head --data-dir head --listen [::1]:0").address())
	m.start("node --name a --data-dir a").Prints("joined the cluster")
	m.start("muster run -- sh -c", "echo $MUSTER_HOST").exits(0, `\[0\] ::1`)
}

func TestEachRefusalSaysWhatToDo(t *testing.T) {
	m := newMachine(t)
	address := m.headAddress("127.0.0.1")
	m.with("MUSTER_TOKEN="+strings.Repeat("1", 64)).start("muster nodes").exits(1, "cannot reach", address, "start a head")
	m.start("head --data-dir head --listen", address).Prints("leading the cluster")
	m.start("node --name a --data-dir a").Prints("joined the cluster")

	m.start("head --data-dir other --listen", address).exits(1, "already in use", "another port")
	m.start("head --data-dir head --listen 127.0.0.1:0").exits(1, "in use by a head", "another --data-dir")
	m.start("node --name b --data-dir a").exits(1, "in use by a node", "another --data-dir")
	m.start("node --name a --data-dir twin").exits(1, "already running", "another --name")
	stranger := m.with("MUSTER_TOKEN=" + strings.Repeat("1", 64))
	stranger.start("muster nodes").exits(1, "wrong token")
	stranger.start("node --name c --data-dir c").exits(1, "wrong token")

	for line, says := range map[string]string{
		"head --listen 127.0.0.1:0":                                                "--data-dir is required",
		"head --data-dir x --listen 127.0.0.1:99999":                               "--listen.*port",
		"head --data-dir x --listen 127.0.0.1:0 --peers 127.0.0.1:1,127.0.0.1:2":   "does not list this head",
		"head --data-dir x --listen 127.0.0.1:0 --peers a:1,b:1 --token-file none": "must be given one token",
		"node --data-dir x --cpus NaN":                                             "finite",
		"node --data-dir x --memory lots":                                          "--memory",
		"node --data-dir x --simulate-gpus -1":                                     "--simulate-gpus",
		"node --data-dir x --resource GPU=2":                                       "use --simulate-gpus",
		"node --data-dir x --label tier":                                           "NAME=VALUE",
		"node --data-dir x --worker-ports 9-1":                                     "--worker-ports",
		"node --data-dir x --data-interface none0":                                 "interfaces with an address",
	} {
		m.start(line).exits(2, says)
	}
}
