package reaper

import (
	"context"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/timing"
)

// Sweep kills what is left of the trees that held this file, and returns when that is gone, or
// ctx has ended. It is for the successor of a caller that was killed together with its reapers,
// who must have the file's lock, and have started no worker. It calls found once for each process.
func Sweep(ctx context.Context, hold *os.File, found func(pid int, name string)) error {
	owner := ownerOf(hold)
	return sweep(ctx, func(p proc) bool { return p.marked(func(m mark) bool { return m.isOf(owner) }) }, found)
}

// sweepAfter kills what is left of a dead reaper's tree, and returns when it is gone.
// The reaper must not have been waited for.
func sweepAfter(reaper int, own mark) {
	origin, _ := readProc(reaper)
	belongs := func(p proc) bool {
		return p.session == reaper || p.started >= origin.started && p.marked(func(m mark) bool { return m == own })
	}
	_ = sweep(context.Background(), belongs, func(int, string) {}) // It fails only with its context.
}

// sweep kills the processes that belong, and their descendants, until there are none.
func sweep(ctx context.Context, belongs func(proc) bool, found func(pid int, name string)) error {
	// One look can miss a process that is in the middle of a fork or an exec.
	const cleanLooks = 3
	// A process may lose its ties before it closes its devices, so each is remembered until it has ended.
	known := map[identity]bool{}
	clean := 0
	kill := func(p proc) {
		if p.ended {
			return
		}
		p.signal(syscall.SIGKILL)
		if clean = 0; !known[p.identity] {
			known[p.identity] = true
			found(p.pid, p.name)
		}
	}
	for pause := time.Millisecond; clean < cleanLooks; pause = min(2*pause, time.Second) {
		if !timing.Pause(ctx, pause) {
			return context.Cause(ctx)
		}
		clean++
		newest := lastPid()
		for _, p := range family(listProcs(), func(p proc) bool { return known[p.identity] || belongs(p) }) {
			kill(p)
		}
		// One that forks and exits, again and again, is never where a list says. So follow the ids
		// as they are given out, which is quicker than forking, for a bounded way.
		const furthest = 4096
		for pid := newest; pid <= min(lastPid(), newest+furthest); pid++ {
			if p, ok := readProc(pid); ok && belongs(p) {
				kill(p)
			}
		}
	}
	return nil
}

// lastPid returns the id that the system gave out last, or 0.
func lastPid() int {
	text, _ := os.ReadFile("/proc/loadavg")
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text[strings.LastIndexByte(string(text), ' ')+1:])))
	return pid
}
