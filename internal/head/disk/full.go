package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// headroom is how much must be free, beyond the write that failed, before it is worth going on.
const headroom = 1 << 20

// FullError is a write that failed for want of room. The folder holds all that was acknowledged before it.
type FullError struct {
	dir   string
	size  int
	cause error
}

func (e *FullError) Error() string {
	return fmt.Sprintf("the disk of %s is full (%v); free some room there", e.dir, e.cause)
}

func (e *FullError) Unwrap() error { return e.cause }

// HasRoom tries whether the write would fit now. Only a write can tell, where there are quotas.
func (e *FullError) HasRoom() bool {
	file, err := os.Create(filepath.Join(e.dir, "room.tmp"))
	if err != nil {
		return false
	}
	defer os.Remove(file.Name())
	_, err = file.Write(make([]byte, headroom+2*e.size))
	return errors.Join(err, file.Sync(), file.Close()) == nil
}

// writeError describes a failed write of about size bytes.
func writeError(dir string, size int, cause error) error {
	if full, ok := errors.AsType[*FullError](cause); ok {
		return full
	}
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT} {
		if strings.Contains(cause.Error(), errno.Error()) { // bbolt and raft keep only the text of some errors.
			return &FullError{dir, size, errno}
		}
	}
	return fmt.Errorf("cannot write the ledger in %s: %w", dir, cause)
}
