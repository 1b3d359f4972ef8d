package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"go.uber.org/zap"
)

// openLifeline locks a file that every reaper of this node keeps open. The lock
// thus outlasts a killed node until its workers are gone, and the next node on
// the same folder waits for it before it offers the same GPUs again.
func openLifeline(ctx context.Context, path string, log *zap.Logger) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	patience := newPatience(log, "waiting for the workers of the earlier node in this data folder to exit")
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || !patience.wait(ctx, err) {
			file.Close()
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
	}
}
