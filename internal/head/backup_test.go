package head

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/backup"
	"github.com/muster/muster/internal/head/disk"
	"github.com/muster/muster/internal/ledger"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// saved is a snapshot file, with the numbers that nodes and workers would see of its ledger.
type saved struct {
	path                    string
	term, index, generation uint64
}

func salvage(t *testing.T, dir string) saved {
	s := saved{path: filepath.Join(t.TempDir(), "snapshot")}
	_, err := backup.Keep(s.path, func(w io.Writer) error { return Salvage(dir, w) })
	check(t, err)
	file, err := os.Open(s.path)
	check(t, err)
	defer file.Close()
	manifest, data, err := backup.Read(file, nil)
	check(t, err)
	state, err := ledger.Restore(data)
	check(t, err)
	s.term, s.index = manifest.Term, manifest.Index
	for _, group := range state.Groups {
		for _, role := range group.Roles {
			s.generation = role.Instances[0].GenerationFloor
		}
	}
	return s
}

// restored restores a file a moment from now, and saves the result.
func restored(t *testing.T, path string) saved {
	time.Sleep(100 * time.Millisecond)
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	dir := t.TempDir()
	_, err = Restore(dir, file)
	check(t, err)
	return salvage(t, dir)
}

func TestEachRestoreOutrunsThoseBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(48 * time.Hour) // Into the year 2000, in any time zone.
		const original = "../backup/testdata/format1.snapshot"
		last := restored(t, original)
		for i, path := range []string{last.path, last.path, original} {
			const room = 1000 // For what the earlier head has done since.
			next := restored(t, path)
			if next.term < last.term+room || next.index < last.index+room || next.generation < last.generation+room {
				t.Errorf("restore %d has %+v, after %+v", i, next, last)
			}
			last = next
		}
	})
}

// A deposed leader may have the longest log, and have heard of the latest term, and still lack what was acknowledged.
func TestSalvagedTermIsThatOfTheLastEntry(t *testing.T) {
	dir := t.TempDir()
	store, err := disk.Open(dir, hclog.NewNullLogger(), disk.Vet{})
	check(t, err)
	data, err := proto.Marshal(nameCluster())
	check(t, err, store.Found([]raft.Server{server("a", "a:1")}), store.StoreLog(&raft.Log{Index: 2, Term: 2, Data: data}))
	check(t, store.SetUint64([]byte("CurrentTerm"), 5), store.Close())
	if got := salvage(t, dir).term; got != 2 {
		t.Errorf("the term is %d", got)
	}
}
