package e2e

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// kill ends the machine's processes whose command lines hold text, as a crash would.
func (m *machine) kill(text string) {
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		env, _ := os.ReadFile(path + "/environ")
		command, _ := os.ReadFile(path + "/cmdline")
		if pid, _ := strconv.Atoi(filepath.Base(path)); bytes.Contains(env, []byte("HOME="+m.dir+"\x00")) && bytes.Contains(command, []byte(text)) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended.
		}
	}
	m.eventually("the end of "+text, func() bool {
		return !slices.ContainsFunc(m.survivors(), func(line string) bool { return strings.Contains(line, text) })
	})
}

// A process counts as ended only once its output is closed, so each `exits` here also shows that no daemon holds that pipe.
func TestUpAndDown(t *testing.T) {
	m := newMachine(t).with("MUSTER_STANDBY=true", "MUSTER_LOG_LEVEL=error")
	t.Cleanup(func() { m.kill("--data-dir") })
	address := m.headAddress("127.0.0.1")
	m.start("muster down").exits(0, "Nothing")

	const up = "muster up --nodes 2 --simulate-gpus 2"
	piped := exec.Command("sh", "-c", bin+"/"+up+" 7>&1")
	piped.Env = m.env
	other := m.start(up)
	out, err := piped.Output()
	both := string(out) + other.exits(0, `2 nodes and 4 simulated GPUs`, `Dashboard +http://127.0.0.1:\d+`).Output()
	if err != nil || strings.Count(both, "is ready") != 1 || strings.Count(both, "already runs") != 1 || strings.Contains(both, "export") {
		t.Fatalf("two at once: %v\n%s", err, both)
	}
	m.start("muster up --nodes 3").exits(1, "other flags.*muster down")
	m.start("muster run --detach --name keep --gpus 1 -- sh -c", "setsid sleep 7100 & wait").exits(0)
	m.eventually("the job", func() bool { return m.runs("sleep 7100") })

	m.kill("--data-dir")
	m.eventually("the end of the job", func() bool { return len(m.survivors()) == 0 })
	m.start("muster up").exits(0, "is ready, with 2 nodes and 4 simulated GPUs")
	m.eventually("the job's return", func() bool { return m.runs("sleep 7100") })

	m.start("muster down").exits(0, "has stopped")
	if left := m.survivors(); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}

	taken, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	m.start("muster up").exits(1, "address already in use.*--listen")
	m.start("muster up --listen 127.0.0.1:0 --simulate-gpus -1").exits(2, "--simulate-gpus is -1")
	if left := m.survivors(); len(left) > 0 {
		t.Errorf("a start that failed left behind: %q", left)
	}

	elsewhere := m.start("muster up --listen 127.0.0.1:0 --simulate-gpus 1").exits(0, "1 node and 1 simulated GPU").Prints(`export (MUSTER_ADDRESS=\S+)`)
	m.with(elsewhere).start("muster job status keep").exits(1)
	m.kill("/head")
	m.start("muster up").exits(0, "is ready", elsewhere)
	m.with(elsewhere).start("muster run --gpus 1 true").exits(0)
	m.start("muster down").exits(0)
}

func TestDownLeavesOtherHeadsAlone(t *testing.T) {
	m := newMachine(t).with("MUSTER_LISTEN=127.0.0.1:0", "MUSTER_CONFIG=head.yaml")
	if err := os.WriteFile(filepath.Join(m.dir, "head.yaml"), []byte("data-dir: mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	head := m.start("head")
	head.Prints("leading the cluster")
	head.Prints(`only this machine can join.* --join 127.0.0.1:\d+`)
	head.Prints(`--listen IP:\d+(?s:.*)copy ` + m.dir + `/.config/muster/token`)
	if token, err := os.ReadFile(m.dir + "/.config/muster/token"); err != nil || strings.Contains(head.Output(), strings.TrimSpace(string(token))) {
		t.Errorf("the head printed its token (%v)", err)
	}
	m.with("MUSTER_CONFIG=").start("muster down").exits(0, "Nothing")
	m.with("MUSTER_CONFIG=").start("muster nodes --address", head.address()).exits(0)
}
