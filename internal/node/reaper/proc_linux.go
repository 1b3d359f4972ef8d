package reaper

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// identity tells a process from a later one with the same id.
type identity struct {
	pid     int
	started uint64 // Clock ticks since boot.
}

// proc is what /proc said of a process at one moment.
type proc struct {
	identity
	name                   string
	parent, group, session int
	ended                  bool // Only its exit status is left.
}

func procFile(pid int, name string) ([]byte, error) {
	return os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
}

// readProc reports false for a process that is gone.
func readProc(pid int) (proc, bool) {
	stat, err := procFile(pid, "stat")
	// The name may hold spaces and parentheses of its own.
	open, shut := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if err != nil || open < 0 || shut < open {
		return proc{}, false
	}
	// Positions after the name; see proc_pid_stat(5).
	const state, parent, group, session, threads, started = 0, 1, 2, 3, 17, 19
	fields := strings.Fields(string(stat[shut+1:]))
	if len(fields) <= started {
		return proc{}, false
	}
	p := proc{name: string(stat[open+1 : shut])}
	p.pid = pid
	p.started, _ = strconv.ParseUint(fields[started], 10, 64)
	p.parent, _ = strconv.Atoi(fields[parent])
	p.group, _ = strconv.Atoi(fields[group])
	p.session, _ = strconv.Atoi(fields[session])
	// A process whose main thread has exited shows as a zombie while the others run.
	p.ended = fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"
	return p, true
}

// listProcs returns the processes that can be seen. It is not an atomic snapshot,
// so callers repeat it.
func listProcs() []proc {
	entries, _ := os.ReadDir("/proc")
	var procs []proc
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProc(pid); ok {
				procs = append(procs, p)
			}
		}
	}
	return procs
}

// family returns the processes that are roots, and all their descendants.
func family(procs []proc, isRoot func(proc) bool) []proc {
	var members []proc
	children := map[int][]proc{}
	for _, p := range procs {
		if isRoot(p) {
			members = append(members, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].pid]...)
	}
	return members
}

// signal signals the process, and never a successor to its id: the handle is a
// pidfd, taken before the identity is checked.
func (p proc) signal(sig syscall.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	if now, ok := readProc(p.pid); ok && now.identity == p.identity {
		_ = handle.Signal(sig) // Callers look again to learn the outcome.
	}
	_ = handle.Release()
}
