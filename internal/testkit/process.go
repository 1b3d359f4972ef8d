package testkit

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// A Process is one run of a program.
type Process struct {
	Cmd *exec.Cmd
	// Output returns what it has printed so far.
	Output func() string
	t      testing.TB
	name   string
	await  func(what string, holds func() bool)
	ended  chan struct{}
}

// Start runs a command until the test ends, which fails if the output then has a stack trace. await is how the test waits.
func Start(t testing.TB, name string, cmd *exec.Cmd, output func() string, await func(what string, holds func() bool)) *Process {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &Process{Cmd: cmd, Output: output, t: t, name: name, await: await, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		p.Kill()
		if out := output(); strings.Contains(out, "goroutine ") {
			t.Errorf("%s gave a stack trace:\n%s", name, out)
		} else if t.Failed() {
			t.Logf("%s:\n%s", name, out[max(0, len(out)-8000):])
		}
	})
	return p
}

// Kill sends SIGKILL, and waits for the end.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // It may have ended.
	<-p.ended
}

// HasEnded does not wait.
func (p *Process) HasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Prints waits for output that matches a regular expression, and returns the last group of the match.
func (p *Process) Prints(pattern string) string {
	p.t.Helper()
	var match []string
	wanted := regexp.MustCompile(pattern)
	p.await(p.name+" to print "+pattern, func() bool {
		ended := p.HasEnded()
		match = wanted.FindStringSubmatch(p.Output())
		return match != nil || ended
	})
	if match == nil {
		p.t.Fatalf("%s ended, and never printed %s", p.name, pattern)
	}
	return match[len(match)-1]
}

// Exits waits for the end, and checks the exit code (-1 for a signal) and the output.
func (p *Process) Exits(code int, patterns ...string) {
	p.t.Helper()
	p.await("the end of "+p.name, p.HasEnded)
	if got := p.Cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%s exited with %d, want %d", p.name, got, code)
	}
	for _, pattern := range patterns {
		p.Prints(pattern)
	}
}
