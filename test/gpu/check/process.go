package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	// grace is how long a program has to end its own children once it is told to stop.
	grace     = 5 * time.Second
	tailLines = 40
)

func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, grace
	return cmd
}

// execute returns what a program printed. Its error ends with the last of that, and names a file with all.
func execute(ctx context.Context, program string, args ...string) (string, error) {
	printed, err := command(ctx, program, args...).CombinedOutput()
	if err == nil {
		return string(printed), nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if log, failure := os.CreateTemp("", "gpu-check-*.log"); failure == nil {
		defer log.Close()
		if _, failure = log.Write(printed); failure == nil {
			err = fmt.Errorf("%w; all of its output is in %s", err, log.Name())
		}
	}
	return string(printed), fmt.Errorf("%w\n%s", err, tail(string(printed)))
}

func tail(printed string) string {
	all := strings.Split(strings.TrimSpace(printed), "\n")
	return strings.Join(all[max(0, len(all)-tailLines):], "\n")
}
