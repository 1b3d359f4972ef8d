package reaper

import "syscall"

// A process is a reaper if it has this name as its only argument, and this
// variable in its environment.
const (
	reaperName     = "muster-reaper"
	reaperVariable = "MUSTER_REAPER"
)

// The descriptors that a reaper inherits. The two pipes carry gob values, and
// need no version: both ends are the same executable.
const (
	ordersFD  = 3 + iota // A launch, then any number of grace periods.
	reportsFD            // A launched, then the worker's wait status once the tree is gone.
	holdFD
)

// launch tells the reaper what to run. Path and Dir are absolute.
type launch struct {
	Path, Dir string
	Args, Env []string
	Mark      mark
}

// launched answers a launch with the worker's id, or with why there is none.
type launched struct {
	Pid   int
	Errno syscall.Errno // What exec returned, if it came to that.
	Error string
}
