package reaper

import (
	"syscall"
	"time"
)

// sweep kills what is left of a dead reaper's tree, and returns when it is gone.
// The reaper must not have been waited for.
func sweep(reaper int, marker string) {
	origin, _ := readProc(reaper)
	// A dying process loses its environment before it closes its devices, so each
	// member is remembered until it has ended.
	known := map[identity]bool{}
	belongs := func(p proc) bool {
		return known[p.identity] || p.session == reaper || p.started >= origin.started && p.carries(marker)
	}
	// One look can miss a process that is in the middle of a fork or an exec.
	const cleanLooks = 3
	for clean, pause := 0, time.Millisecond; clean < cleanLooks; pause = min(2*pause, time.Second) {
		time.Sleep(pause)
		clean++
		for _, p := range family(listProcs(), belongs) {
			if !p.ended {
				clean = 0
				known[p.identity] = true
				p.signal(syscall.SIGKILL)
			}
		}
	}
}
