//go:build !linux

package reaper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"
)

// Process is a running worker. There are none on this system.
type Process struct{}

// Start fails with [errors.ErrUnsupported].
func Start(Command) (*Process, error) {
	return nil, fmt.Errorf("workers run only on Linux, and this is %s: %w", runtime.GOOS, errors.ErrUnsupported)
}

// Sweep has nothing to do, since no worker ever ran.
func Sweep(context.Context, *os.File, func(pid int, name string)) error { return nil }

// Pid returns the worker's process id.
func (*Process) Pid() int { return 0 }

// Stop asks the worker's tree to end.
func (*Process) Stop(time.Duration) {}

// Wait returns once the worker's tree is gone.
func (*Process) Wait() Exit { return Exit{} }
