//go:build faults

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/testkit"
)

// A Process is one run of a binary. It is killed when the test ends.
type Process struct {
	*testkit.Process
	Rig
	// Log is the file with all that it prints.
	Log  string
	line string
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
	words = slices.Concat(r.wrapper, []string{Program(words[0])}, words[1:])
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.Dir, log, log
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.Dir, "MUSTER_TOKEN=" + Token}
	output := func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
	return &Process{Process: testkit.Start(r.TB, line, cmd, output, r.Eventually), Rig: r, Log: log.Name(), line: line}
}

// Kill sends SIGKILL, and waits for the end.
func (p *Process) Kill() *Process {
	p.Process.Kill()
	return p
}

// Again starts the same command.
func (p *Process) Again() *Process { return p.Start("%s", p.line) }

// Prints waits for output that matches a regular expression.
func (p *Process) Prints(pattern string) *Process {
	p.Helper()
	p.Process.Prints(pattern)
	return p
}
