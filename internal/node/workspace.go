package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/blob/unpack"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/node/joblog"
)

const (
	// logLimit is how much of one job's output a node keeps.
	logLimit = 256 << 20
	// idleWorkspaces is how many stay open of those that nothing uses. Opening a log reads its last segment, too slow to do for each page.
	idleWorkspaces = 16
)

// workspaces are the folders in which a node keeps each job's log and working folder.
type workspaces struct {
	root string
	log  *zap.Logger

	mu   sync.Mutex
	open map[string]*workspace
	// idle are the open ones without users, the longest unused first.
	idle []string
	// pinned counts the node's bundles of each group. A job's workspace outlasts its workers here while it has any.
	pinned map[string]int
	// logBytes has the sizes of the logs that have not been used since they were measured.
	logBytes map[string]int64
}

type workspace struct {
	dir       string
	log       *joblog.Log
	users     int
	unpacking sync.Mutex
}

func newWorkspaces(root string, log *zap.Logger) *workspaces {
	return &workspaces{root: root, log: log, open: map[string]*workspace{}, pinned: map[string]int{}, logBytes: map[string]int64{}}
}

// acquire opens or creates a workspace, which is kept until release is called.
func (all *workspaces) acquire(id string) (w *workspace, release func(), err error) {
	if err := ledger.CheckID(id); err != nil {
		return nil, nil, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if w = all.open[id]; w == nil {
		w = &workspace{dir: filepath.Join(all.root, id)}
		if w.log, err = joblog.Open(all.logDir(id), logLimit); err != nil {
			return nil, nil, err
		}
		all.open[id] = w
	}
	w.users++
	delete(all.logBytes, id)
	all.idle = slices.DeleteFunc(all.idle, func(idle string) bool { return idle == id })
	return w, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if w.users--; w.users == 0 {
			all.idle = append(all.idle, id)
			_ = os.Chtimes(w.dir, time.Time{}, time.Now()) // It only orders the pruning.
			all.closeIdle(idleWorkspaces)
		}
	}, nil
}

// closeIdle leaves at most keep idle workspaces open. The caller holds the lock.
func (all *workspaces) closeIdle(keep int) {
	for len(all.idle) > keep {
		all.shut(all.idle[0])
	}
}

// shut closes a workspace if it is idle. The caller holds the lock.
func (all *workspaces) shut(id string) {
	if i := slices.Index(all.idle, id); i >= 0 {
		if err := all.open[id].log.Close(); err != nil {
			all.log.Warn("cannot close a job's log", zap.Error(err))
		}
		delete(all.open, id)
		all.idle = slices.Delete(all.idle, i, i+1)
	}
}

// close is for when no worker or reader is left.
func (all *workspaces) close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.closeIdle(0)
}

// pin keeps a workspace from being pruned, if there is or comes to be one, until unpin is called.
func (all *workspaces) pin(id string) (unpin func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.pinned[id]++
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.pinned[id]--; all.pinned[id] == 0 {
			delete(all.pinned, id)
			_ = os.Chtimes(filepath.Join(all.root, id), time.Time{}, time.Now()) // It need not exist.
		}
	}
}

func (all *workspaces) logDir(id string) string { return filepath.Join(all.root, id, "log") }

func (all *workspaces) hasLog(id string) bool {
	_, err := os.Stat(all.logDir(id))
	return !errors.Is(err, fs.ErrNotExist)
}

// folder returns the working folder with this hash, since the spawns of a group may ship different ones.
// The first worker to ask fills it from the archive that fetch gives; with no hash and no fetch, it starts empty.
func (w *workspace) folder(hash string, fetch func() (archive string, err error)) (string, error) {
	w.unpacking.Lock()
	defer w.unpacking.Unlock()
	dir := filepath.Join(w.dir, "work")
	if hash != "" {
		dir += fmt.Sprintf("-%.12x", sha256.Sum256([]byte(hash))) // Whatever the order says, this is a plain name.
	}
	if _, err := os.Stat(dir); err == nil || fetch == nil {
		return dir, os.MkdirAll(dir, 0o755)
	}
	path, err := fetch()
	if err != nil {
		return "", err
	}
	archive, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	draft := dir + ".part"
	if err := os.RemoveAll(draft); err != nil {
		return "", err
	}
	if err := unpack.Folder(archive, draft); err != nil {
		return "", fmt.Errorf("unpack the working folder: %w", err)
	}
	return dir, os.Rename(draft, dir)
}
