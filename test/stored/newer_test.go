package stored

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/backup"
	"github.com/muster/muster/internal/head"
	"github.com/muster/muster/internal/head/disk"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

func TestWhatANewerReleaseWroteIsRefusedAndLeftAlone(t *testing.T) {
	archives := must(filepath.Glob("testdata/*.tar.gz"))
	// Its fields after the format need not be any that this release could decode.
	snapshot := append(must(proto.Marshal(&pb.Snapshot{Format: ledger.Format + 1})), 0xff)
	runHead := func(f *fixture) error { return f.runHead(func() { f.Error("the head is up") }) }
	salvage := func(f *fixture) error { return head.Salvage(f.path("head"), io.Discard) }
	runNode := func(f *fixture) error { return f.runNode(nil) }
	restore := func(f *fixture) error {
		_, err := head.Restore(f.path("restored"), bytes.NewReader(must(os.ReadFile(f.path("saved.snapshot")))))
		return err
	}
	for name, c := range map[string]struct {
		write func(*fixture)
		uses  []func(*fixture) error
	}{
		"a head's folder": {func(f *fixture) { f.write("head/FORMAT", "muster head 99\nand more\n") }, []func(*fixture) error{runHead, salvage}},
		"a node's folder": {func(f *fixture) { f.write("node/FORMAT", "muster node 99\n") }, []func(*fixture) error{runNode}},
		"an entry's kind": {func(f *fixture) { f.appendEntry([]byte("\xfa\x07\x00")) }, []func(*fixture) error{runHead, salvage}},
		"an entry's format": {func(f *fixture) {
			f.appendEntry(must(proto.Marshal(&pb.Entry{Format: ledger.Format + 1, Decision: &pb.Entry_TellWaits_{TellWaits: &pb.Entry_TellWaits{}}})))
		}, []func(*fixture) error{runHead, salvage}},
		"a raft snapshot": {func(f *fixture) { f.addSnapshot(snapshot) }, []func(*fixture) error{runHead, salvage}},
		"a snapshot file": {func(f *fixture) { f.write("saved.snapshot", "muster snapshot 99\nanything") }, []func(*fixture) error{restore}},
		"the ledger in a snapshot file": {func(f *fixture) {
			var file strings.Builder
			must(0, backup.Write(&file, backup.Manifest{}, snapshot, nil, nil))
			f.write("saved.snapshot", file.String())
		}, []func(*fixture) error{restore}},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, archives[len(archives)-1])
			c.write(f)
			before := must(Files(f.dir))
			for _, use := range c.uses {
				if err := use(f); err == nil || !strings.Contains(err.Error(), "a newer Muster wrote it") || !strings.Contains(err.Error(), "upgrade") {
					t.Errorf("error = %v", err)
				}
				if !maps.Equal(must(Files(f.dir)), before) {
					t.Fatal("a file has changed")
				}
			}
		})
	}
}

func (f *fixture) write(name, content string) {
	must(0, os.WriteFile(f.path(name), []byte(content), 0o600))
}

// edit opens the head's raft state as its leader's writes would, and gives change the last entry.
func (f *fixture) edit(change func(store *disk.Store, last raft.Log) error) {
	store := must(disk.Open(f.path("head"), hclog.NewNullLogger(), disk.Vet{}))
	var last raft.Log
	must(0, store.GetLog(must(store.LastIndex()), &last))
	must(0, errors.Join(change(store, last), store.Close()))
}

func (f *fixture) appendEntry(data []byte) {
	f.edit(func(store *disk.Store, last raft.Log) error {
		return store.StoreLog(&raft.Log{Index: last.Index + 1, Term: last.Term, Data: data})
	})
}

func (f *fixture) addSnapshot(data []byte) {
	f.edit(func(store *disk.Store, last raft.Log) error {
		sink := must(store.Snapshots().Create(raft.SnapshotVersionMax, last.Index, last.Term, raft.Configuration{Servers: store.Members}, last.Index, nil))
		must(sink.Write(data))
		return sink.Close()
	})
}
