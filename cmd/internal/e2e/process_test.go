// Package e2e tests the built binaries, as processes on loopback.
package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const patience = 2 * time.Minute

var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "muster-bin"); err != nil {
		panic(err)
	}
	args := []string{"build", "-ldflags=-s -w", "-o", bin}
	info, _ := debug.ReadBuildInfo()
	for _, setting := range info.Settings {
		if setting.Key == "-race" || setting.Key == "-tags" {
			args = append(args, setting.Key+"="+setting.Value)
		}
	}
	build := exec.Command("go", append(args, "./cmd/head", "./cmd/node", "./cmd/muster", "./examples/demo", "./examples/disaggregated", "./examples/router")...)
	build.Dir = "../../.."
	if out, err := build.CombinedOutput(); err != nil {
		os.RemoveAll(bin)
		panic(fmt.Sprintf("%v\n%s", err, out))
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
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Fatalf("waited in vain for %s", what)
		}
	}
}

type process struct {
	*machine
	cmd   *exec.Cmd
	ended chan struct{}
	mu    sync.Mutex
	text  bytes.Buffer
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
	p := &process{machine: m, cmd: exec.Command(path, args...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = m.dir, m.env, p, p
	if err := p.cmd.Start(); err != nil {
		m.t.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait()
	}()
	m.t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		<-p.ended
		if out := p.output(); strings.Contains(out, "goroutine ") {
			m.t.Errorf("%s gave a stack trace:\n%s", line, out)
		} else if m.t.Failed() {
			m.t.Logf("%s:\n%s", line, out)
		}
	})
	return p
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.text.Write(data)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.text.String()
}

func (p *process) signal(signal syscall.Signal) *process {
	_ = p.cmd.Process.Signal(signal) // It may have ended.
	return p
}

// prints waits for a pattern in the output, and returns its last group.
func (p *process) prints(pattern string) string {
	p.t.Helper()
	var match []string
	p.eventually(pattern, func() bool {
		ended := p.hasEnded()
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.output())
		return match != nil || ended
	})
	if match == nil {
		p.t.Fatalf("%v ended, and never printed %s", p.cmd.Args, pattern)
	}
	return match[len(match)-1]
}

func (p *process) address() string { return p.prints(`is listening.*"address": "([^"]+)"`) }

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// exits waits for the process's end, and checks its exit code (-1 for a signal) and its output.
func (p *process) exits(code int, patterns ...string) *process {
	p.t.Helper()
	p.eventually(fmt.Sprint("the end of ", p.cmd.Args), p.hasEnded)
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%v exited with %d, want %d", p.cmd.Args, got, code)
	}
	for _, pattern := range patterns {
		p.prints(pattern)
	}
	return p
}
