//go:build faults

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// A Process is one run of a binary. It is killed when the test ends.
type Process struct {
	Rig
	Cmd *exec.Cmd
	// Log is the file with all that it prints.
	Log   string
	line  string
	ended chan struct{}
}

var nameWord = regexp.MustCompile(`\w[\w-]*`)

// Start runs one of the binaries. The line is split at spaces.
func (r Rig) Start(format string, args ...any) *Process {
	r.Helper()
	line := fmt.Sprintf(format, args...)
	words := strings.Fields(line)
	log, err := os.CreateTemp(r.Dir, strings.Join(nameWord.FindAllString(line, 3), "_")+".*.log")
	r.Check(err)
	defer log.Close()
	p := &Process{Rig: r, line: line, Log: log.Name(), ended: make(chan struct{})}
	words = slices.Concat(r.wrapper, []string{Program(words[0])}, words[1:])
	p.Cmd = exec.Command(words[0], words[1:]...)
	p.Cmd.Dir, p.Cmd.Stdout, p.Cmd.Stderr = r.Dir, log, log
	p.Cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.Dir, "MUSTER_TOKEN=" + Token}
	r.Check(p.Cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.Cmd.Wait()
	}()
	r.Cleanup(func() {
		p.Kill()
		if out := p.Output(); strings.Contains(out, "goroutine ") {
			r.Errorf("%s gave a stack trace:\n%s", p.line, out)
		} else if r.Failed() {
			r.Logf("%s:\n%s", p.line, out[max(0, len(out)-2500):])
		}
	})
	return p
}

// Kill sends SIGKILL, and waits for the end.
func (p *Process) Kill() *Process {
	_ = p.Cmd.Process.Kill() // It may have ended.
	<-p.ended
	return p
}

// Again starts the same command.
func (p *Process) Again() *Process { return p.Start("%s", p.line) }

// Output returns what it has printed so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.Log)
	return string(text)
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

// Prints waits for output that matches a regular expression.
func (p *Process) Prints(pattern string) *Process {
	p.Helper()
	p.Eventually(p.line+" to print "+pattern, func() bool {
		ended := p.HasEnded()
		found := regexp.MustCompile(pattern).MatchString(p.Output())
		if ended && !found {
			p.Fatalf("%s ended, and never printed %s", p.line, pattern)
		}
		return found
	})
	return p
}

// Exits waits for the end, and checks the code and the output.
func (p *Process) Exits(code int, pattern string) {
	p.Helper()
	p.Eventually("the end of "+p.line, p.HasEnded)
	if got := p.Cmd.ProcessState.ExitCode(); got != code {
		p.Fatalf("%s exited with %d, want %d", p.line, got, code)
	}
	p.Prints(pattern)
}
