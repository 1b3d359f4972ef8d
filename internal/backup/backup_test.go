package backup

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/ledger"
)

// sample was saved by the first release that could. Add to testdata, and never rewrite it.
func sample(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/format1.snapshot")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFormat1IsRead(t *testing.T) {
	var hashes []string
	manifest, data, err := Read(bytes.NewReader(sample(t)), func(_ string, content io.Reader) error {
		hash, _, err := blob.Hash(content)
		hashes = append(hashes, hash)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	state, err := ledger.Restore(data)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := state.FindJobIn("", "sample"); err != nil || len(state.Groups) != 2 || state.Cluster != manifest.Cluster || manifest.Term != 2 {
		t.Errorf("%+v has the groups %v (%v)", manifest, state.Groups, err)
	}
	if len(hashes) != 1 || !slices.Equal(hashes, state.Shipped()) {
		t.Errorf("it holds the files %v, and its job needs %v", hashes, state.Shipped())
	}
}

func TestDamageIsRefused(t *testing.T) {
	good := sample(t)
	refused := func(data []byte, says string) {
		t.Helper()
		if _, _, err := Read(bytes.NewReader(data), nil); !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), says) {
			t.Fatalf("%d bytes give %v, want %q", len(data), err, says)
		}
	}
	for at := 0; at < len(good); at += 7 {
		flipped := slices.Clone(good)
		flipped[at] ^= 1 << (at % 8)
		refused(flipped, "")
		refused(good[:at], "")
	}
	refused(good[:len(good)-1], "cut short")
	refused(append(slices.Clone(good), 0), "checksum")
	refused(bytes.Replace(good, []byte("snapshot 1"), []byte("snapshot 2"), 1), "upgrade")
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, _, err := Read(bytes.NewReader(data), nil); err != nil && !errors.Is(err, ErrUnreadable) {
			t.Error(err)
		}
	})
}

func TestFailedSaveLeavesTheEarlierFile(t *testing.T) {
	path, good := filepath.Join(t.TempDir(), "file"), sample(t)
	keep := func(data []byte, failure error) error {
		_, err := Keep(path, func(w io.Writer) error {
			_, err := w.Write(data)
			return errors.Join(err, failure)
		})
		return err
	}
	if err := keep(good, nil); err != nil {
		t.Fatal(err)
	}
	if keep(good[:100], io.ErrClosedPipe) == nil || keep(good[:100], nil) == nil {
		t.Error("part of a snapshot was kept")
	}
	entries, _ := os.ReadDir(filepath.Dir(path))
	info, _ := os.Stat(path)
	if data, _ := os.ReadFile(path); !bytes.Equal(data, good) || len(entries) != 1 || info.Mode() != 0o600 {
		t.Errorf("the folder has %v, and the file is %v", entries, info)
	}
}

func TestMissingFileIsNamedAndDamagedOneRefused(t *testing.T) {
	var file bytes.Buffer
	if err := Write(&file, Manifest{}, nil, []string{"gone"}, func(string) (string, error) { return "", blob.ErrNotFound }); err != nil {
		t.Fatal(err)
	}
	if manifest, _, err := Read(&file, nil); err != nil || !slices.Equal(manifest.Missing, []string{"gone"}) {
		t.Errorf("got %+v, %v", manifest, err)
	}
	err := Write(io.Discard, Manifest{}, nil, []string{"other"}, func(string) (string, error) { return "testdata/format1.snapshot", nil })
	if err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("got %v", err)
	}
}
