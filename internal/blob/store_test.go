package blob

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func hashOf(content string) string {
	hash, _, _ := Hash(strings.NewReader(content))
	return hash
}

func openStore(t *testing.T, dir string, limit int64, inUse func(string) bool) *Store {
	t.Helper()
	s, err := OpenStore(dir, limit, inUse)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// put stores a blob that was last used so long ago.
func put(t *testing.T, s *Store, content string, age time.Duration) {
	t.Helper()
	if err := s.Put(hashOf(content), strings.NewReader(content)); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(filepath.Join(s.dir, hashOf(content)), time.Time{}, time.Now().Add(-age)); err != nil {
		t.Fatal(err)
	}
}

// wantFiles checks the whole folder, without using any blob.
func wantFiles(t *testing.T, s *Store, contents ...string) {
	t.Helper()
	if entries, _ := os.ReadDir(s.dir); len(entries) != len(contents) {
		t.Errorf("the store has %d files, want %d", len(entries), len(contents))
	}
	for _, content := range contents {
		if got, err := os.ReadFile(filepath.Join(s.dir, hashOf(content))); err != nil || string(got) != content {
			t.Errorf("blob %q: read %q, %v", content, got, err)
		}
	}
}

func TestHash(t *testing.T) {
	const want = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" // FIPS 180-2's example.
	if got, size, err := Hash(strings.NewReader("abc")); got != want || size != 3 || err != nil {
		t.Errorf("Hash = %s, %d, %v", got, size, err)
	}
}

func TestBlobOutlivesAReopeningAndLeftoversDoNot(t *testing.T) {
	s := openStore(t, t.TempDir(), 100, nil)
	if _, err := s.Path(hashOf("job")); !errors.Is(err, ErrNotFound) || s.Has(hashOf("job")) {
		t.Errorf("before Put: %v", err)
	}
	put(t, s, "job", 0)
	if err := os.WriteFile(filepath.Join(s.dir, incoming+"123"), []byte("jo"), 0o600); err != nil {
		t.Fatal(err)
	}
	s = openStore(t, s.dir, 100, nil)
	wantFiles(t, s, "job")
	path, _ := s.Path(hashOf("job"))
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o555 {
		t.Errorf("the blob's file is %v, %v", info, err)
	}
}

func TestBadContentLeavesNothing(t *testing.T) {
	s := openStore(t, t.TempDir(), 100, nil)
	s.maxSize = 4
	put(t, s, "fits", 0)
	for _, c := range []struct {
		hash    string
		content io.Reader
		want    error
	}{
		{hashOf("fits"), strings.NewReader("fit"), ErrMismatch},
		{hashOf("large"), strings.NewReader("large"), ErrTooLarge},
		{hashOf("a"), io.MultiReader(strings.NewReader("a"), iotest.ErrReader(io.ErrUnexpectedEOF)), io.ErrUnexpectedEOF},
	} {
		if err := s.Put(c.hash, c.content); !errors.Is(err, c.want) {
			t.Errorf("error = %v, want %v", err, c.want)
		}
	}
	wantFiles(t, s, "fits")
}

func TestMalformedHashIsRefused(t *testing.T) {
	s := openStore(t, t.TempDir(), 100, nil)
	good := hashOf("")
	for _, hash := range []string{"", good[1:], strings.ToUpper(good), good[:30] + "/../" + good[:30]} {
		_, err := s.Path(hash)
		if !errors.Is(err, ErrBadHash) || !errors.Is(s.Put(hash, strings.NewReader("")), ErrBadHash) || s.Has(hash) {
			t.Errorf("%q was accepted", hash)
		}
	}
}

func TestConcurrentPutsOfOneBlob(t *testing.T) {
	s := openStore(t, t.TempDir(), 0, nil)
	content := strings.Repeat("weights", 100)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if err := s.Put(hashOf(content), iotest.OneByteReader(strings.NewReader(content))); err != nil {
				t.Error(err)
			}
			if got, err := os.ReadFile(filepath.Join(s.dir, hashOf(content))); string(got) != content {
				t.Errorf("read %d bytes after Put, %v", len(got), err)
			}
		})
	}
	wg.Wait()
	wantFiles(t, s, content)
}

func TestEvictionTakesTheLeastRecentlyUsedAndNoMore(t *testing.T) {
	s := openStore(t, t.TempDir(), 20, func(hash string) bool { return hash == hashOf("busy") })
	for i, content := range []string{"busy", "read", "old1", "old2", "old3"} {
		put(t, s, content, time.Duration(10-i)*time.Hour)
	}
	s.Has(hashOf("read"))
	put(t, s, "newcomer", 0)
	wantFiles(t, s, "busy", "read", "old3", "newcomer")
}

func TestRecentBlobsStayPastTheLimit(t *testing.T) {
	s := openStore(t, t.TempDir(), 1, nil)
	put(t, s, "nine minutes", 9*time.Minute)
	put(t, s, "eleven minutes", 11*time.Minute)
	put(t, s, "now", 0)
	wantFiles(t, s, "nine minutes", "now")
}

func TestBlobUsedWhileItsEvictionIsDecidedStays(t *testing.T) {
	var s *Store
	s = openStore(t, t.TempDir(), 1, func(hash string) bool { return !s.Has(hash) })
	put(t, s, "old", time.Hour)
	put(t, s, "new", 0)
	wantFiles(t, s, "old", "new")
}

func TestALinkSharesAFileOnlyIfItIsTheBlob(t *testing.T) {
	head, node := openStore(t, t.TempDir(), 1<<20, nil), openStore(t, t.TempDir(), 1<<20, nil)
	put(t, head, "binary", 0)
	path := filepath.Join(head.dir, hashOf("binary"))
	if err := node.Link(hashOf("another"), path); !errors.Is(err, ErrMismatch) {
		t.Errorf("a link to other content gave %v", err)
	}
	wantFiles(t, node)
	if err := node.Link(hashOf("binary"), path); err != nil {
		t.Fatal(err)
	}
	theirs, _ := os.Stat(path)
	if ours, _ := os.Stat(filepath.Join(node.dir, hashOf("binary"))); !os.SameFile(ours, theirs) {
		t.Error("the file was copied")
	}
	os.Remove(path)
	wantFiles(t, node, "binary")
}
