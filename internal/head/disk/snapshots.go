package disk

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"
)

const (
	keptSnapshots = 2
	// sealFile lies beside a snapshot's description, which raft's own checksum does not cover.
	sealFile = "meta.sum"
	// draftSuffix ends the name under which raft writes a snapshot.
	draftSuffix = ".tmp"
)

// snapshots seals each snapshot, notes it in the log's file, and leaves no draft to fill the disk.
type snapshots struct {
	*raft.FileSnapshotStore
	store *Store
}

func (s *snapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	sink, err := createSnapshot(s.FileSnapshotStore, s.store.dir, raft.SnapshotMeta{
		Version: version, Index: index, Term: term, Configuration: members, ConfigurationIndex: membersIndex,
	})
	if err != nil {
		return nil, err
	}
	sink.stored = func() error { return s.store.Set([]byte(floorKey), pair(index, term)) }
	return sink, nil
}

type sink struct {
	raft.SnapshotSink
	draft  string
	meta   raft.SnapshotMeta
	stored func() error
	ended  bool
}

func createSnapshot(files *raft.FileSnapshotStore, dir string, meta raft.SnapshotMeta) (*sink, error) {
	inner, err := files.Create(meta.Version, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, addressCodec{})
	if err != nil {
		drafts, _ := filepath.Glob(filepath.Join(dir, snapshotDir, fmt.Sprintf("%d-%d-*%s", meta.Term, meta.Index, draftSuffix)))
		for _, draft := range drafts {
			err = errors.Join(err, os.RemoveAll(draft))
		}
		return nil, err
	}
	meta.ID = inner.ID()
	return &sink{SnapshotSink: inner, draft: filepath.Join(dir, snapshotDir, meta.ID+draftSuffix), meta: meta, stored: func() error { return nil }}, nil
}

func (s *sink) Write(data []byte) (int, error) {
	n, err := s.SnapshotSink.Write(data)
	s.meta.Size += int64(n)
	return n, err
}

// Close may be called again, as raft does.
func (s *sink) Close() error {
	if s.ended {
		return nil
	}
	s.ended = true
	file, err := os.Create(filepath.Join(s.draft, sealFile))
	if err == nil {
		_, err = file.WriteString(seal(&s.meta))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err == nil {
		err = s.SnapshotSink.Close()
	}
	if err != nil {
		return errors.Join(err, s.Cancel())
	}
	return s.stored()
}

func (s *sink) Cancel() error {
	s.ended = true
	_ = s.SnapshotSink.Cancel() // On a full disk it fails before it has removed anything.
	return os.RemoveAll(s.draft)
}

func seal(meta *raft.SnapshotMeta) string {
	text := fmt.Appendf(nil, "%s %d %d %d %d %d", meta.ID, meta.Version, meta.Index, meta.Term, meta.ConfigurationIndex, meta.Size)
	for _, member := range meta.Configuration.Servers {
		text = fmt.Appendf(text, " %d %s %s", int(member.Suffrage), member.ID, member.Address)
	}
	return fmt.Sprintf("%08x\n", crc32.Checksum(text, castagnoli))
}

// checkSnapshot reads all of a snapshot, and returns its description and its first bytes.
func checkSnapshot(files *raft.FileSnapshotStore, dir, name string) (*raft.SnapshotMeta, []byte, error) {
	if strings.HasSuffix(name, draftSuffix) {
		return nil, nil, errors.New("it was never finished")
	}
	meta, content, err := files.Open(name)
	if err != nil {
		return nil, nil, err
	}
	defer content.Close()
	if stored, err := os.ReadFile(filepath.Join(dir, snapshotDir, name, sealFile)); err != nil {
		return nil, nil, err
	} else if string(stored) != seal(meta) {
		return nil, nil, errors.New("its description fails its checksum")
	}
	start, err := io.ReadAll(io.LimitReader(content, 64))
	return meta, start, err
}

// addressCodec is the one method of a transport that a snapshot store calls.
type addressCodec struct{ raft.Transport }

func (addressCodec) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}
