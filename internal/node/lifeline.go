package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/node/reaper"
)

// A lifeline is a locked file that every reaper of this node keeps open. The lock thus outlasts
// a killed node until its workers are gone, and the next node on the same folder waits for it
// before it offers the same GPUs again. The file is empty only after a node has ended in order.
type lifeline struct{ file *os.File }

// openLifeline returns once no process is left of the earlier nodes' workers.
func openLifeline(ctx context.Context, path string, log *zap.Logger) (lifeline, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return lifeline{}, err
	}
	l := lifeline{file}
	if err := l.takeOver(ctx, log); err != nil {
		file.Close()
		return lifeline{}, fmt.Errorf("lock %s: %w", path, err)
	}
	return l, nil
}

func (l lifeline) takeOver(ctx context.Context, log *zap.Logger) error {
	for patience := newPatience(log, "waiting for the workers of the earlier node in this data folder to exit"); ; {
		err := syscall.Flock(int(l.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			break
		} else if !errors.Is(err, syscall.EWOULDBLOCK) || !patience.wait(ctx, err) {
			return err
		}
	}
	if info, err := l.file.Stat(); err != nil {
		return err
	} else if info.Size() == 0 {
		return l.file.Truncate(1) // A hole, for which a full disk has room too.
	}
	// The reapers may have been killed with their node.
	return reaper.Sweep(ctx, l.file, func(pid int, name string) {
		log.Warn("killed a process that the earlier node's workers left; this node joins once it is gone", zap.Int("pid", pid), zap.String("name", name))
	})
}

// close is for when the node's workers are gone.
func (l lifeline) close() {
	_ = l.file.Truncate(0) // It only saves the next node a search.
	l.file.Close()
}
