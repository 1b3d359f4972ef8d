// Package disk keeps a head's raft state in its data folder, and vouches for it.
//
//	raft.db     the log, the term, the vote and the head's id, in bbolt
//	raft.mark   how far raft.db had got; see mark
//	snapshots/  the two latest snapshots
//
// Raft trusts its storage, and bbolt checks only its own two first pages. So this
// package adds checksums, reads everything once before raft does, and stops at
// the first write that fails or hangs.
package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/muster/muster/internal/datadir/durable"
)

const (
	logFile     = "raft.db"
	snapshotDir = "snapshots"

	// The first three keys are raft's own.
	termKey, voteTermKey, voteKey = "CurrentTerm", "LastVoteTerm", "LastVoteCand"
	idKey                         = "HeadID"
	// floorKey holds the index and term of the newest snapshot, so that its loss shows.
	floorKey = "SnapshotFloor"
)

// ErrDamaged reports a folder that no longer holds all that was stored in it.
var ErrDamaged = errors.New("damaged")

// Store is a raft.LogStore and a raft.StableStore.
type Store struct {
	*raftboltdb.BoltStore
	dir       string
	snapshots *snapshots
	// Members is the latest list of heads at the time of Open. It is empty if the folder has no ledger yet.
	Members []raft.Server
	// Failed, if set, is called with the first write that fails. All later ones fail too.
	Failed func(error)
	// Patience, if set, is how long a write may take before it fails with a HungError.
	Patience time.Duration

	mu      sync.Mutex // Keeps each write together with its mark.
	writing sync.WaitGroup
	mark    *os.File
	writes  uint64
	failure error
}

// Open checks and opens what is in dir, which the caller has locked, or starts it empty.
// What it refuses, it leaves as it is.
func Open(dir string, log hclog.Logger, vet Vet) (*Store, error) {
	s := &Store{dir: dir}
	if !Exists(dir) {
		if err := create(dir, func(*raftboltdb.BoltStore) error { return nil }); err != nil {
			return nil, err
		}
	}
	found, err := inspect(dir, log, vet)
	if err != nil {
		return nil, err
	}
	// Compaction leaves many pages free, and by default each commit would sort and write their list.
	options := &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	if s.BoltStore, err = raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dir, logFile), BoltOptions: options}); err != nil {
		return nil, writeError(dir, 0, err)
	}
	s.Members, s.writes = found.members, found.writes+1 // Opening it is a write.
	s.snapshots = &snapshots{FileSnapshotStore: found.snapshots, store: s}
	if s.mark, err = os.OpenFile(filepath.Join(dir, markFile), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		err = errors.Join(s.writeMark(), s.discard(found, log))
	}
	if err != nil {
		return nil, errors.Join(writeError(dir, 0, err), s.Close())
	}
	return s, nil
}

// Exists reports whether dir has any part of a head's raft state.
func Exists(dir string) bool {
	for _, name := range []string{logFile, markFile, snapshotDir} {
		if _, err := os.Lstat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return true
		}
	}
	return false
}

// create makes the log's file appear whole or not at all.
func create(dir string, fill func(*raftboltdb.BoltStore) error) error {
	draft := filepath.Join(dir, logFile+".new")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	db, err := raftboltdb.New(raftboltdb.Options{Path: draft})
	if err == nil {
		err = errors.Join(fill(db), db.Close())
	}
	if err == nil {
		err = durable.Rename(draft, filepath.Join(dir, logFile))
	}
	if err != nil {
		return writeError(dir, 0, err)
	}
	return nil
}

// discard removes what inspect found to be both damaged and not needed.
func (s *Store) discard(found *findings, log hclog.Logger) error {
	for name, why := range found.badSnapshots {
		log.Warn("dropping a snapshot that cannot be read; the ledger is whole without it", "snapshot", name, "cause", why)
		if err := os.RemoveAll(filepath.Join(s.dir, snapshotDir, name)); err != nil {
			return err
		}
	}
	if found.badUpTo == 0 {
		return nil
	}
	log.Warn("dropping old entries of the log, of which some cannot be read; a snapshot covers them", "up-to", found.badUpTo)
	return s.DeleteRange(0, found.badUpTo)
}

// Close closes the files, once a write that hangs has ended.
func (s *Store) Close() error {
	s.writing.Wait()
	s.mark.Close() // It may be nil, and is never synced.
	return s.BoltStore.Close()
}

// Snapshots returns the store's raft.SnapshotStore.
func (s *Store) Snapshots() raft.SnapshotStore { return s.snapshots }

// ID returns the head's id. A folder that has none gets fresh.
func (s *Store) ID(fresh string) (string, error) {
	id, err := s.Get([]byte(idKey))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return fresh, s.SetID(fresh)
	}
	return string(id), err
}

// SetID replaces the head's id.
func (s *Store) SetID(id string) error { return s.Set([]byte(idKey), []byte(id)) }

// Found starts the log of a new cluster. Unlike raft's own bootstrap, it can be repeated after a crash.
func (s *Store) Found(members []raft.Server) error {
	s.Members = members
	return errors.Join(s.SetUint64([]byte(termKey), 1), s.StoreLog(&raft.Log{
		Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(raft.Configuration{Servers: members}),
	}))
}

// write runs one transaction, of about size bytes.
func (s *Store) write(size int, transact func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	s.failure = s.inTime(func() error {
		err := transact()
		if err == nil {
			s.writes++
			err = s.writeMark()
		}
		if err != nil {
			return writeError(s.dir, size, err)
		}
		return nil
	})
	if s.failure != nil && s.Failed != nil {
		s.Failed(s.failure)
	}
	return s.failure
}

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs stores each entry with a checksum, in a field that Muster has no other use for.
func (s *Store) StoreLogs(logs []*raft.Log) error {
	summed, size := make([]*raft.Log, len(logs)), 0
	for i, log := range logs {
		summed[i] = new(*log)
		summed[i].Extensions = entrySum(log)
		size += len(log.Data)
	}
	return s.write(size, func() error { return s.BoltStore.StoreLogs(summed) })
}

// GetLog implements raft.LogStore.
func (s *Store) GetLog(index uint64, log *raft.Log) error { return readEntry(s.BoltStore, index, log) }

// DeleteRange implements raft.LogStore.
func (s *Store) DeleteRange(first, last uint64) error {
	return s.write(0, func() error { return s.BoltStore.DeleteRange(first, last) })
}

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	return s.write(0, func() error { return s.BoltStore.Set(key, value) })
}

// SetUint64 hides a failure to store the term, at which raft would panic. That is
// safe, since the failed store takes no vote and no entry in that term.
func (s *Store) SetUint64(key []byte, value uint64) error {
	if err := s.write(0, func() error { return s.BoltStore.SetUint64(key, value) }); string(key) != termKey {
		return err
	}
	return nil
}

func readEntry(db *raftboltdb.BoltStore, index uint64, log *raft.Log) error {
	*log = raft.Log{}
	if err := db.GetLog(index, log); err != nil {
		return err
	}
	if log.Index != index || !bytes.Equal(log.Extensions, entrySum(log)) {
		return errors.New("it fails its checksum")
	}
	log.Extensions = nil
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func entrySum(log *raft.Log) []byte {
	sum := crc32.Checksum(append(pair(log.Index, log.Term), byte(log.Type)), castagnoli)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(sum, castagnoli, log.Data))
}

func pair(a, b uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, a), b)
}
