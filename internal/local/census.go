package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/timing"
)

// A daemon is a head or node that some earlier process started. It is known by its command line and
// by no file, so after a crash or a reboot there is no stale process id to take for it.
type daemon struct {
	pid int
	// name is that of its data folder.
	name string
}

// census returns this user's daemons whose data folders are in folder.
func census(folder string) (found []daemon, err error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("look for the local cluster's processes: %w", err)
	}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if name := daemonName(pid, folder); name != "" {
				found = append(found, daemon{pid, name})
			}
		}
	}
	return found, nil
}

func proc(pid int, file string) string { return filepath.Join("/proc", strconv.Itoa(pid), file) }

// daemonName returns "" for any other process.
func daemonName(pid int, folder string) string {
	if info, err := os.Stat(proc(pid, "")); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return ""
	}
	line, _ := os.ReadFile(proc(pid, "cmdline")) // It may have ended.
	args := strings.Split(string(line), "\x00")
	if kind := strings.TrimPrefix(filepath.Base(args[0]), "muster-"); kind != "head" && kind != "node" || len(args) < 2 {
		return ""
	}
	if name, found := strings.CutPrefix(args[1], dataDirFlag+folder+"/"); found && !strings.Contains(name, "/") {
		return name
	}
	return ""
}

// signal holds the process before it looks at it again, so that an id that has been reused gets nothing.
func (d daemon) signal(folder string, signals ...syscall.Signal) {
	p, err := os.FindProcess(d.pid)
	if err != nil {
		return
	}
	defer func() { _ = p.Release() }()
	if daemonName(d.pid, folder) == d.name {
		for _, signal := range signals {
			_ = p.Signal(signal) // It may have ended.
		}
	}
}

// hasEnded reports whether the process has let go of its ports and files. It may never be reaped: a container's init need not.
func (d daemon) hasEnded() bool {
	status, err := os.ReadFile(proc(d.pid, "status"))
	return err != nil || strings.Contains(string(status), "\nState:\tZ") && strings.Contains(string(status), "\nThreads:\t1\n")
}

// end stops daemons together, and kills those that outlast its patience.
func end(ctx context.Context, folder string, daemons []daemon) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*patience, fmt.Errorf("it has outlasted SIGKILL for %v", patience))
	defer cancel()
	for _, d := range daemons {
		d.signal(folder, syscall.SIGTERM, syscall.SIGCONT)
		defer time.AfterFunc(patience, func() { d.signal(folder, syscall.SIGKILL) }).Stop()
	}
	for left := slices.Clone(daemons); ; {
		if left = slices.DeleteFunc(left, daemon.hasEnded); len(left) == 0 {
			return nil
		} else if !pause(ctx) {
			return fmt.Errorf("waiting for %s (pid %d) to stop: %w", left[0].name, left[0].pid, context.Cause(ctx))
		}
	}
}

// pause is the time between two looks at another process. It reports false if ctx ended first.
func pause(ctx context.Context) bool {
	return timing.Pause(ctx, 20*time.Millisecond)
}
