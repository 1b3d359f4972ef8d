// Package reaper runs a command so that no process it starts outlives it, or
// outlives the caller.
//
// Between the caller and the command (the worker) stands a reaper: the caller's
// own executable, run again and taken over by this package's init, so that a
// program or a test needs only to import the package. The reaper leads a session
// of its own and is a child subreaper, so a grandchild that calls setsid or forks
// twice stays below it. It kills all that is below it when the worker ends, or
// when the pipe from the caller closes, as it does however the caller dies.
//
// The reaper outlasts the signals that can be caught. If it is killed, the kernel
// kills the worker, and the caller sweeps up the rest: the processes in the
// reaper's session, those with the tree's mark, and their descendants. If reaper
// and caller are killed together, the worker's descendants run on until the
// caller's successor calls [Sweep]. Only a process that has shed both copies of
// the mark, and whose reaper is then killed, escapes for good.
//
// Starting a worker needs Linux, with /proc mounted.
package reaper

import (
	"io"
	"os"
)

// Command describes a worker. Its standard input is /dev/null, it leads a
// process group, and it starts with no signal blocked or ignored.
type Command struct {
	// Args holds the program and its arguments. A program with a slash in its
	// name is relative to Dir; any other is looked up in Env's PATH.
	Args []string
	// Env is the whole environment, as KEY=VALUE. The last of a key wins.
	Env []string
	// Dir is the working folder. Empty means the caller's.
	Dir string
	// Stdout and Stderr get the output of the whole tree; nil discards it. Two
	// different writers are called concurrently. Their errors are ignored.
	Stdout, Stderr io.Writer
	// Hold, if set, is kept open by the reaper until the tree is gone, and the
	// worker does not inherit it. A flock on it thus outlasts the caller for as
	// long as the tree does. The caller keeps, and closes, its own descriptor.
	Hold *os.File
}

// Exit says how a worker ended.
type Exit struct {
	Code  int    // The exit code, or 128+n for signal n.
	Cause string // Such as "exit code 3" or "killed by SIGKILL".
}
