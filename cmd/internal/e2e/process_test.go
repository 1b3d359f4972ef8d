// Package e2e tests the built binaries, as processes on loopback.
package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/testkit"
)

const patience = 2 * time.Minute

var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "muster-bin"); err != nil {
		panic(err)
	}
	if err := testkit.Build(bin, "", "cmd/head", "cmd/node", "cmd/muster", "examples/demo", "examples/disaggregated", "examples/router"); err != nil {
		os.RemoveAll(bin)
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(bin)
		os.Exit(code)
	}))
}

// machine is a user's home, environment and processes.
type machine struct {
	t   *testing.T
	dir string
	env []string
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	m := &machine{t: t, dir: t.TempDir()}
	m.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + m.dir, "TMPDIR=" + m.dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	return m
}

// with returns the machine with more variables.
func (m *machine) with(variables ...string) *machine {
	return &machine{m.t, m.dir, slices.Concat(m.env, variables)}
}

// survivors returns the command line of each process that has this machine's environment.
func (m *machine) survivors() (commands []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if env, _ := os.ReadFile(path); bytes.Contains(env, []byte("HOME="+m.dir+"\x00")) {
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline"))
			commands = append(commands, string(bytes.ReplaceAll(command, []byte{0}, []byte{' '})))
		}
	}
	return commands
}

func (m *machine) eventually(what string, holds func() bool) {
	m.t.Helper()
	testkit.Eventually(m.t, what, holds)
}

type process struct {
	*machine
	*testkit.Process
}

// start runs a binary with the words of line, and then those of rest.
func (m *machine) start(line string, rest ...string) *process {
	m.t.Helper()
	words := append(strings.Fields(line), rest...)
	return m.spawn(filepath.Join(bin, words[0]), words[1:]...)
}

// spawn runs any program, until the test ends.
func (m *machine) spawn(path string, args ...string) *process {
	m.t.Helper()
	line := fmt.Sprintf("%.200s", filepath.Base(path)+" "+strings.Join(args, " "))
	cmd, output := exec.Command(path, args...), &testkit.Buffer{}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = m.dir, m.env, output, output
	return &process{m, testkit.Start(m.t, line, cmd, output.String, m.eventually)}
}

func (p *process) signal(signal syscall.Signal) *process {
	_ = p.Cmd.Process.Signal(signal) // It may have ended.
	return p
}

func (p *process) address() string { return p.Prints(`is listening.*"address": "([^"]+)"`) }

// exits is Exits, for a chain of calls.
func (p *process) exits(code int, patterns ...string) *process {
	p.t.Helper()
	p.Exits(code, patterns...)
	return p
}
