package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func (m *machine) examiners() []string {
	return slices.DeleteFunc(m.survivors(), func(command string) bool { return !strings.Contains(command, "--be-examiner") })
}

// hangingLibrary is one that the dynamic linker waits for ever to read.
func (m *machine) hangingLibrary() string {
	path := filepath.Join(m.dir, "hangs.so")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		m.t.Fatal(err)
	}
	return "MUSTER_NCCL_LIBRARY=" + path
}

func TestDoctorAloneOutlivesALibraryThatCrashes(t *testing.T) {
	m := newMachine(t)
	library := filepath.Join(m.dir, "crashes.so")
	compile := exec.Command("cc", "-shared", "-fPIC", "-xc", "-o", library, "-")
	compile.Stdin = strings.NewReader("#include <unistd.h>\n__attribute__((constructor)) void die(void) { if (write(2, \"boom\\n\", 5)) _exit(9); }")
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	m.with("MUSTER_NCCL_LIBRARY="+library).start("muster doctor").exits(1, `FAIL +nccl .*exit status 9: boom\n +-> `, ` open-files `, ` rdma `, ` driver `)
	for _, line := range []string{"doctor --all a", "doctor --timeout 0s", "probe --size 1", "probe --backend nccl", "probe --pairs 1", "probe --gpu -1"} {
		m.start("muster "+line).exits(2, "--"+strings.Fields(line)[1][2:])
	}
}

func TestDoctorAndProbeOnRealNodes(t *testing.T) {
	m := newMachine(t)
	m = m.with("MUSTER_ADDRESS=" + m.start("head --listen 127.0.0.1:0 --data-dir head").address())
	a := m.start("node --name a --data-dir a --simulate-gpus 1")
	b := m.with(m.hangingLibrary(), "MUSTER_BACKENDS=tcp").start("node --name b --data-dir b")
	a.Prints("joined the cluster")
	b.Prints("joined the cluster")

	m.start("muster doctor a").exits(0, `OK +ports +a .*from the cluster: TCP, UDP, worker`, `OK +ports +head `, `NOTE +gpus +a +1 simulated GPU`)
	m.start("muster probe --size 100Ki --json").exits(0, `"from": "a",\s+"to": "b",\s+"backend": "tcp"`, `"from": "b",\s+"to": "a",\s+"backend": "tcp"`)
	m.eventually("the examiners to end", func() bool { return len(m.examiners()) == 0 })

	// The library hangs only in b's own environment.
	waiting := m.start("muster doctor b")
	m.eventually("the examiner to open the library", func() bool {
		pipe, err := os.OpenFile(filepath.Join(m.dir, "hangs.so"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			t.Cleanup(func() { pipe.Close() })
		}
		return err == nil
	})
	waiting.signal(syscall.SIGINT).exits(130)
	m.eventually("the hung examiner to end", func() bool { return len(m.examiners()) == 0 })

	b.signal(syscall.SIGKILL).exits(-1)
	m.start("muster doctor --all").exits(1, `FAIL +node +b `, `OK +ports +a `)
	m.start("muster probe a b").exits(1, `FAIL +node +b +not probed`)
}
