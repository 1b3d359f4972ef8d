// Package datadir opens the folder in which a head or a node keeps its state.
//
// The folder has two files of this package. LOCK is flocked by the process that
// uses the folder, and names it; the kernel drops the lock however that process
// ends, so the file never needs removing. FORMAT says whose data the folder holds,
// and in which version, as in "muster head 1".
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// ErrInUse reports a folder that is already open.
var ErrInUse = errors.New("in use")

const lockFile = "LOCK"

// Dir is a data folder that this process alone has open.
type Dir struct {
	path  string
	close func() error
}

// Open creates the folder if need be, for its owner alone, and locks it until
// Close. Kind is "head" or "node", and version is the newest format that the caller
// knows.
//
// A folder of another kind or a newer version is refused, and left as it is. One of
// an older version is marked with this one, so that the older release refuses it
// from then on.
func Open(path, kind string, version int) (*Dir, error) {
	if path == "" {
		return nil, errors.New("no data folder was given: name one with --data-dir")
	}
	d, err := open(path, format{kind, version})
	if err != nil {
		return nil, explain(path, err)
	}
	return d, nil
}

func explain(path string, err error) error {
	switch {
	case errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("data folder %s is a file, or lies below one (%w); give another --data-dir", path, err)
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("data folder %s is reached through a broken link (%w); give another --data-dir", path, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("data folder %s is not writable (%w); give this user access, or give another --data-dir", path, err)
	default:
		return fmt.Errorf("data folder %s: %w", path, err)
	}
}

func open(path string, want format) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	lockPath := filepath.Join(path, lockFile)
	if _, err := os.Stat(lockPath); errors.Is(err, fs.ErrNotExist) {
		// A folder that is refused must not even gain a lock file.
		if _, err := want.check(path); err != nil {
			return nil, err
		}
	}
	lock, err := acquire(lockPath)
	if err != nil {
		return nil, err
	}
	d := &Dir{path: path, close: sync.OnceValue(func() error { return release(lock) })}

	current, err := want.check(path)
	if err == nil {
		err = sign(lock, want.kind)
	}
	if err == nil && !current {
		err = want.write(path)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Path returns the absolute path of the folder, or of something in it.
func (d *Dir) Path(elem ...string) string { return filepath.Join(d.path, filepath.Join(elem...)) }

// Close unlocks the folder. It may be called more than once.
func (d *Dir) Close() error { return d.close() }

// acquire locks the file, which os.OpenFile keeps from child processes.
func acquire(path string) (*os.File, error) {
	lock, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		return lock, nil
	}
	defer lock.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%w by %s; stop it, or give another --data-dir", ErrInUse, holder(lock))
	}
	return nil, fmt.Errorf("cannot lock it (%w); give a --data-dir on a local disk", err)
}

// release unlocks before it closes: closing alone leaves the lock with any child
// that is between its fork and its exec.
func release(lock *os.File) error {
	return errors.Join(syscall.Flock(int(lock.Fd()), syscall.LOCK_UN), lock.Close())
}

func sign(lock *os.File, kind string) error {
	host, _ := os.Hostname() // It matters when machines share a home folder.
	n, err := fmt.Fprintln(lock, kind, os.Getpid(), host)
	return errors.Join(err, lock.Truncate(int64(n)))
}

// holder says who signed the lock. A process that has only just taken it has not.
func holder(lock io.Reader) string {
	var kind, host string
	var pid int
	if _, err := fmt.Fscan(io.LimitReader(lock, 512), &kind, &pid, &host); err != nil {
		return "another process"
	}
	return fmt.Sprintf("a %s (pid %d on %s)", kind, pid, host)
}
