package disk

import (
	"errors"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// Seed gives a folder that has no raft state that of a lone head. The state that it
// starts from, as of an index and a term, is what fetch returns. Once Seed has begun,
// Open refuses the folder unless Seed has succeeded.
func Seed(dir string, self raft.Server, index, term uint64, fetch func() ([]byte, error)) error {
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	state, err := fetch()
	if err != nil {
		return err
	}
	sink, err := createSnapshot(files, dir, raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, Index: index, Term: term,
		Configuration: raft.Configuration{Servers: []raft.Server{self}}, ConfigurationIndex: index,
	})
	if err != nil {
		return err
	}
	if _, err := sink.Write(state); err != nil {
		return errors.Join(err, sink.Cancel())
	} else if err := sink.Close(); err != nil {
		return err
	}
	return create(dir, func(db *raftboltdb.BoltStore) error {
		return errors.Join(db.SetUint64([]byte(termKey), term), db.Set([]byte(idKey), []byte(self.ID)), db.Set([]byte(floorKey), pair(index, term)))
	})
}

// Replay feeds the newest snapshot in dir to a machine, and all of the log after it,
// committed or not. It returns the term of the last entry, and writes nothing that Open reads.
func Replay(dir string, machine raft.FSM) (term uint64, err error) {
	found, err := inspect(dir, hclog.NewNullLogger(), Vet{})
	if err != nil {
		return 0, err
	}
	if found.base.Index > 0 {
		_, content, err := found.snapshots.Open(found.base.ID)
		if err == nil {
			err = machine.Restore(content)
		}
		if err != nil {
			return 0, err
		}
	}
	db, err := openToRead(dir)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	term = found.base.Term
	last, err := db.LastIndex()
	for index := found.base.Index + 1; err == nil && index <= last; index++ {
		var entry raft.Log
		if err = readEntry(db, index, &entry); err == nil && entry.Type == raft.LogCommand {
			machine.Apply(&entry)
		}
		term = max(term, entry.Term)
	}
	return term, err
}
