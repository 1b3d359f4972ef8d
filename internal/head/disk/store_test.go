package disk

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

var (
	stride = flag.Int("stride", 1999, "flip a bit in every so many bytes")
	steps  = flag.Int("steps", 15, "how many random writes a sound file is checked after")
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir, hclog.NewNullLogger(), Vet{})
	must(t, err)
	return s
}

// tape is a machine whose state is all of its entries, joined.
type tape struct {
	raft.FSM
	text string
}

func (m *tape) Apply(log *raft.Log) any { m.text += string(log.Data); return nil }
func (m *tape) Restore(r io.ReadCloser) error {
	data, err := io.ReadAll(r)
	m.text = string(data)
	return errors.Join(err, r.Close())
}

func entry(index uint64) *raft.Log {
	return &raft.Log{Index: index, Term: 1, Data: fmt.Appendf(nil, "<entry %03d %s>", index, strings.Repeat("x", 100))}
}

func textUpTo(last uint64) (text string) {
	for index := uint64(2); index <= last; index++ {
		text += string(entry(index).Data)
	}
	return text
}

var lone = []raft.Server{{ID: "a", Address: "a@a:1"}}

// filled returns a folder with entries up to 60, snapshots at 20 and 40, and no entries before first.
func filled(t *testing.T, first uint64) string {
	dir := t.TempDir()
	s := open(t, dir)
	must(t, s.Found(lone))
	var entries []*raft.Log
	for index := uint64(2); index < 60; index++ {
		entries = append(entries, entry(index))
	}
	must(t, s.StoreLogs(entries))
	for _, index := range []uint64{20, 40} {
		sink, err := s.Snapshots().Create(1, index, 1, raft.Configuration{Servers: lone}, 1, nil)
		must(t, err)
		_, err = io.WriteString(sink, textUpTo(index))
		must(t, err, sink.Close())
	}
	must(t, s.DeleteRange(0, first-1), s.StoreLog(entry(60)), s.Close())
	return dir
}

// whole reports why dir does not hold exactly the entries up to last.
func whole(dir string, last uint64) error {
	machine := &tape{}
	if term, err := Replay(dir, machine); err != nil {
		return err
	} else if term != 1 || machine.text != textUpTo(last) {
		return fmt.Errorf("it opens in term %d, with the wrong content: %d bytes of %d", term, len(machine.text), len(textUpTo(last)))
	}
	return nil
}

func edit(t *testing.T, pattern string, change func([]byte) []byte) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	for _, path := range paths {
		if change == nil {
			must(t, os.RemoveAll(path))
			continue
		}
		data, err := os.ReadFile(path)
		must(t, err, os.WriteFile(path, change(data), 0o600))
	}
}

func replace(old, with string) func([]byte) []byte {
	return func(data []byte) []byte { return []byte(strings.ReplaceAll(string(data), old, with)) }
}

func tearNewestHeader(data []byte) []byte {
	header := data[pageHeader:]
	if other := header[os.Getpagesize():]; native.Uint64(other[48:]) > native.Uint64(header[48:]) {
		header = other
	}
	clear(header[32:metaSize])
	return data
}

func TestDamageIsRefusedOrMended(t *testing.T) {
	for name, c := range map[string]struct {
		first   uint64
		path    string
		change  func([]byte) []byte
		refusal string
	}{
		"entry":                  {21, logFile, replace("entry 050", "entry 051"), "entry 50 of the log cannot be read"},
		"entry under a snapshot": {21, logFile, replace("entry 030", "entry 031"), ""},
		"term":                   {21, logFile, replace(termKey, "CurrentTern"), "its term"},
		"acknowledged header":    {21, logFile, tearNewestHeader, "lost its last writes"},
		"no log":                 {21, logFile, nil, "it is missing"},
		"no mark":                {21, markFile, nil, ""},
		"newest snapshot":        {21, "snapshots/1-40-*/state.bin", replace("entry", "Entry"), ""},
		"the same, compacted":    {30, "snapshots/1-40-*/state.bin", replace("entry", "Entry"), "CRC mismatch"},
		"description":            {30, "snapshots/1-40-*/meta.json", replace(`"Index":40`, `"Index":41`), "fails its checksum"},
		"no snapshots":           {21, snapshotDir, nil, "a snapshot is missing"},
		"the same, uncompacted":  {1, snapshotDir, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filled(t, c.first)
			edit(t, filepath.Join(dir, c.path), c.change)
			for range 2 { // A refusal must not clear the way for the next start.
				s, err := Open(dir, hclog.NewNullLogger(), Vet{})
				if c.refusal == "" {
					must(t, err)
					must(t, s.Close(), whole(dir, 60))
				} else if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), c.refusal) {
					t.Fatalf("got %v, want %q", err, c.refusal)
				}
			}
		})
	}
}

func TestTornWriteIsDropped(t *testing.T) {
	dir := filled(t, 21)
	s := open(t, dir)
	before, err := os.ReadFile(filepath.Join(dir, markFile))
	must(t, err, s.StoreLog(entry(61)), s.Close())
	edit(t, filepath.Join(dir, logFile), tearNewestHeader)
	edit(t, filepath.Join(dir, markFile), func([]byte) []byte { return before }) // The write never returned.
	must(t, whole(dir, 60))
	s = open(t, dir)
	must(t, s.StoreLog(entry(61)), s.Close(), whole(dir, 61))
}

func TestNoFlippedBitChangesTheLedger(t *testing.T) {
	dir, refused := filled(t, 30), 0
	paths, _ := filepath.Glob(filepath.Join(dir, "snapshots/1-40-*/*"))
	for _, path := range append(paths, filepath.Join(dir, logFile), filepath.Join(dir, markFile)) {
		data, err := os.ReadFile(path)
		must(t, err)
		for at := 0; at < len(data); at += *stride {
			flipped := slices.Clone(data)
			flipped[at] ^= 1 << (at / *stride % 7)
			must(t, os.WriteFile(path, flipped, 0o600))
			if err := whole(dir, 60); errors.Is(err, ErrDamaged) {
				refused++
			} else if err != nil {
				t.Fatalf("with byte %d of %s flipped, %v", at, path, err)
			}
		}
		must(t, os.WriteFile(path, data, 0o600))
	}
	if refused == 0 {
		t.Error("no flip was noticed")
	}
}

// A false alarm would keep a sound head down, so the check must accept every shape of tree that bbolt makes.
func TestSoundFilesPassTheCheck(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	s := open(t, dir)
	defer s.Close()
	first, next := uint64(1), uint64(1)
	for range *steps {
		switch random.IntN(5) {
		case 0:
			first += random.Uint64N(next - first + 1)
			must(t, s.DeleteRange(0, first-1))
		case 1:
			next -= random.Uint64N(next-first+1) / 4
			must(t, s.DeleteRange(next, math.MaxUint64))
		default:
			entries := make([]*raft.Log, 1+random.IntN(200))
			for i := range entries {
				entries[i] = &raft.Log{Index: next, Data: make([]byte, 1<<random.IntN(14))}
				next++
			}
			must(t, s.StoreLogs(entries))
		}
		if writes, err := checkPages(filepath.Join(dir, logFile)); err != nil || writes != s.writes {
			t.Fatalf("after write %d: %d, %v", s.writes, writes, err)
		}
	}
}

func TestLossOfASeededSnapshotShows(t *testing.T) {
	dir := t.TempDir()
	must(t, Seed(dir, lone[0], 40, 1, func() ([]byte, error) { return []byte(textUpTo(40)), nil }), whole(dir, 40))
	edit(t, filepath.Join(dir, snapshotDir), nil)
	if _, err := Open(dir, hclog.NewNullLogger(), Vet{}); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestNothingIsStoredAfterAFailedWrite(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	var told error
	s.Failed = func(err error) { told = err }
	cause := errors.New("input/output error")
	if err := s.write(0, func() error { return cause }); !errors.Is(err, cause) || !errors.Is(told, cause) {
		t.Fatalf("got %v, and was told %v", err, told)
	}
	if s.StoreLog(entry(1)) == nil || s.SetUint64([]byte(voteTermKey), 2) == nil {
		t.Error("a failed store takes an entry or a vote")
	}
}
