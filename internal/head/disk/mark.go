package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

const markFile = "raft.mark"

// A mark tells a torn write from a lost one. If bbolt's newest root is damaged, it
// falls back on the one before, which is right only if that write never returned.
//
// The mark is written after each transaction and never synced. So it costs no wait,
// and at worst it is old or unreadable, and proves less.
type mark struct {
	// writes is bbolt's count of transactions.
	writes uint64
	// summary covers what has no checksum of its own: the two ends of the log, and the keys.
	summary uint64
}

func (m mark) encode() []byte {
	data := pair(m.writes, m.summary)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func (s *Store) writeMark() error {
	summary, err := summarize(s.BoltStore)
	if err == nil {
		_, err = s.mark.WriteAt(mark{s.writes, summary}.encode(), 0)
	}
	return err
}

func summarize(db *raftboltdb.BoltStore) (uint64, error) {
	first, firstErr := db.FirstIndex()
	last, lastErr := db.LastIndex()
	data := pair(first, last)
	for _, key := range []string{termKey, voteTermKey, voteKey, idKey, floorKey} {
		value, err := db.Get([]byte(key))
		if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return 0, err
		}
		data = append(append(data, byte(len(value))), value...)
	}
	return uint64(crc32.Checksum(data, castagnoli)), errors.Join(firstErr, lastErr)
}

// checkMark compares db, which has had so many writes, with the mark in dir.
func checkMark(dir string, db *raftboltdb.BoltStore, writes uint64) error {
	data, err := os.ReadFile(filepath.Join(dir, markFile))
	if err != nil || len(data) != len(mark{}.encode()) {
		return nil //nolint:nilerr // See mark.
	}
	m := mark{binary.BigEndian.Uint64(data), binary.BigEndian.Uint64(data[8:])}
	summary, err := summarize(db)
	switch {
	case err != nil || string(m.encode()) != string(data):
		return err
	case writes < m.writes:
		return fmt.Errorf("it has lost its last writes: it ends at number %d, and %d were acknowledged", writes, m.writes)
	case writes == m.writes && summary != m.summary:
		return errors.New("its term, its vote or an end of its log is not as it was written")
	}
	return nil
}
