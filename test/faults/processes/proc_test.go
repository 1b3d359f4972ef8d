//go:build faults

package processes

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/muster/muster/test/faults/internal/lab"
)

const mib = 1 << 20

// statusOf returns the first word of a field in a process's status, or "" if the process is gone.
func statusOf(pid int, field string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	return append(strings.Fields(rest), "")[0]
}

// running returns the ids of the processes that have a text in their command lines.
func running(text string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), text) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func (c cluster) number(text string) int {
	c.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(text))
	c.Check(err)
	return n
}

func (c cluster) atMost(what string, got, most int) {
	c.Helper()
	if c.Logf("%s: %d", what, got); got > most {
		c.Errorf("%s is %d, want at most %d", what, got, most)
	}
}

// peak returns the most memory that a process has had, in MiB.
func (c cluster) peak(pid int) int { return c.number(statusOf(pid, "VmHWM")) >> 10 }

func (c cluster) descriptors(p *lab.Process) int {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Cmd.Process.Pid))
	c.Check(err)
	return len(open)
}

// goroutines counts those in the trace that SIGQUIT brings, which ends the process.
func (c cluster) goroutines(p *lab.Process) int {
	before := len(p.Output())
	c.Check(p.Cmd.Process.Signal(syscall.SIGQUIT))
	c.Eventually("a stack trace", p.HasEnded)
	defer func() { c.Check(os.Truncate(p.Log, int64(before))) }()                              // The lab takes a trace for a crash.
	return strings.Count(p.Output(), "\ngoroutine ") - strings.Count(p.Output(), "[GC worker") // Each CPU has one of those.
}

// bytesIn returns the size of the files below a path in the rig's folder.
func (c cluster) bytesIn(path string) (bytes int) {
	c.Check(filepath.Walk(c.Path(path), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			bytes += int(info.Size())
		}
		return err
	}))
	return bytes
}
