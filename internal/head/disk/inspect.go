package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// Vet can refuse a sound folder for what is in it, before anything is written. Either function may be nil.
type Vet struct {
	// Entry is given each command that follows the newest snapshot, and Snapshot the first bytes of each snapshot.
	Entry, Snapshot func([]byte) error
}

// findings are what a folder holds that can be used.
type findings struct {
	writes    uint64
	snapshots *raft.FileSnapshotStore
	// base is the newest snapshot that can be read. Its index is 0 if there is none.
	base    raft.SnapshotMeta
	members []raft.Server
	// badSnapshots says why each of those cannot be read, and badUpTo is the last such entry. Neither is needed.
	badSnapshots map[string]error
	badUpTo      uint64
	vet          Vet
	// refusal is the first of vet's.
	refusal error
}

// inspect reads all of a folder's raft state, and changes none of it.
func inspect(dir string, log hclog.Logger, vet Vet) (*findings, error) {
	f, path := &findings{badSnapshots: map[string]error{}, vet: vet}, filepath.Join(dir, logFile)
	var err error
	if f.writes, err = checkPages(path); errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(path, errors.New("it is missing"))
	} else if errors.Is(err, fs.ErrPermission) {
		return nil, err
	} else if err != nil {
		return nil, damaged(path, err)
	}
	if err := f.readSnapshots(dir, log); err != nil {
		return nil, writeError(dir, 0, err)
	}
	if err := f.readLog(dir); f.refusal != nil {
		return nil, f.refusal
	} else if errors.Is(err, errGap) {
		return nil, damaged(filepath.Join(dir, snapshotDir), fmt.Errorf("%w: %s", err, f.lostSnapshots()))
	} else if err != nil {
		return nil, damaged(path, err)
	}
	return f, nil
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is %w: %w", path, ErrDamaged, cause)
}

var errGap = errors.New("the log alone does not reach back far enough")

func (f *findings) lostSnapshots() string {
	var causes []string
	for name, err := range f.badSnapshots {
		causes = append(causes, fmt.Sprintf("snapshot %s cannot be read (%v)", name, err))
	}
	if len(causes) == 0 {
		return "a snapshot is missing"
	}
	return strings.Join(causes, ", and ")
}

func (f *findings) readSnapshots(dir string, log hclog.Logger) (err error) {
	if f.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, log); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(dir, snapshotDir))
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		meta, start, err := checkSnapshot(f.snapshots, dir, entry.Name())
		if err != nil {
			f.badSnapshots[entry.Name()] = err
			continue
		}
		if f.vet.Snapshot != nil && f.refusal == nil {
			if err := f.vet.Snapshot(start); err != nil {
				f.refusal = fmt.Errorf("cannot read %s: %w", filepath.Join(dir, snapshotDir, entry.Name()), err)
			}
		}
		if meta.Index > f.base.Index {
			f.base, f.members = *meta, meta.Configuration.Servers
		}
	}
	return err
}

// readLog checks that the log carries on from the base without a gap.
func (f *findings) readLog(dir string) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errors.New("its tables cannot be read")
		}
	}()
	db, err := openToRead(dir)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := checkMark(dir, db, f.writes); err != nil {
		return err
	}
	first, firstErr := db.FirstIndex()
	last, lastErr := db.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return err
	} else if first > f.base.Index+1 {
		return errGap
	}

	var entry raft.Log
	if floor, err := db.Get([]byte(floorKey)); err == nil && binary.BigEndian.Uint64(floor) > f.base.Index {
		// A snapshot that came from the leader may have overruled the log's entries.
		if readEntry(db, binary.BigEndian.Uint64(floor), &entry) != nil || entry.Term != binary.BigEndian.Uint64(floor[8:]) {
			return errGap
		}
	}
	for index := f.base.Index + 1; index <= last; index++ {
		if err := readEntry(db, index, &entry); err != nil {
			return fmt.Errorf("entry %d of the log cannot be read: %w", index, err)
		} else if entry.Type == raft.LogConfiguration {
			f.members = raft.DecodeConfiguration(entry.Data).Servers
		} else if entry.Type == raft.LogCommand && f.vet.Entry != nil && f.refusal == nil {
			if err := f.vet.Entry(entry.Data); err != nil {
				f.refusal = fmt.Errorf("cannot read entry %d of %s: %w", index, filepath.Join(dir, logFile), err)
			}
		}
	}
	// Older entries serve only to catch up other heads. A gap among them is normal after a snapshot from the leader.
	for index := min(f.base.Index, last); index >= max(first, 1); index-- {
		if err := readEntry(db, index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			break
		} else if err != nil {
			f.badUpTo = index
			break
		}
	}
	return nil
}

func openToRead(dir string) (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dir, logFile), BoltOptions: &bbolt.Options{ReadOnly: true}})
}
