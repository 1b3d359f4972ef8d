package node

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
)

const (
	// keptWorkspaces is how many are kept of those that nothing uses.
	keptWorkspaces = 100
	// keptLogBytes is what their logs may take together.
	keptLogBytes = 8 * logLimit
)

// prune removes the workspaces, and the logs, that have gone unused the longest.
// Only workers add to either, so it is enough to call it as each starts.
func (all *workspaces) prune() {
	for _, dir := range all.condemn() {
		if err := os.RemoveAll(dir); err != nil {
			all.log.Warn("cannot remove an old job's folder", zap.Error(err))
		}
	}
}

// condemn renames the surplus workspaces, so that the slow removal needs no lock.
func (all *workspaces) condemn() (dirs []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	unused := all.unused()
	kept := min(keptWorkspaces, len(unused))
	all.trimLogs(unused[:kept])
	for _, info := range unused[kept:] {
		all.shut(info.Name())
		dir := filepath.Join(all.root, "old-"+ledger.NewID())
		if os.Rename(filepath.Join(all.root, info.Name()), dir) == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// unused returns the folders that have no worker, reader or bundle, the last used first.
func (all *workspaces) unused() (folders []fs.FileInfo) {
	entries, _ := os.ReadDir(all.root)
	for _, entry := range entries {
		if w := all.open[entry.Name()]; w != nil && w.users > 0 || all.pinned[entry.Name()] > 0 {
			continue
		}
		if info, err := entry.Info(); err == nil {
			folders = append(folders, info)
		}
	}
	slices.SortFunc(folders, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return folders
}

// trimLogs removes each log for which those before it leave no room. A flood thus
// costs no other job its working folder, and seldom a short log.
func (all *workspaces) trimLogs(folders []fs.FileInfo) {
	room, sizes := int64(keptLogBytes), map[string]int64{}
	for _, folder := range folders {
		id := folder.Name()
		size, known := all.logBytes[id]
		if !known {
			size = bytesIn(all.logDir(id))
		}
		if size <= room {
			room, sizes[id] = room-size, size
			continue
		}
		all.shut(id)
		// A log is a few files, so this is quick. The workspace keeps its place in the order.
		if err := errors.Join(os.RemoveAll(all.logDir(id)), os.Chtimes(filepath.Join(all.root, id), time.Time{}, folder.ModTime())); err != nil {
			all.log.Warn("cannot remove an old job's log", zap.Error(err))
		}
	}
	all.logBytes = sizes
}

func bytesIn(dir string) (bytes int64) {
	entries, _ := os.ReadDir(dir) // It need not exist.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}
