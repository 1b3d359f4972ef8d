package blob

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/datadir/durable"
)

const (
	// shelter is how long a blob is safe from eviction after a use. It covers the
	// time between an upload and the job that names it.
	shelter = 10 * time.Minute
	// incoming starts the name of a file that is not yet whole.
	incoming = "incoming-"
)

// Store is a folder of blobs. The folder is all of its state: a file's time of
// modification is the blob's last use. It is safe for concurrent use, by one process.
type Store struct {
	dir     string
	limit   int64
	maxSize int64
	inUse   func(hash string) bool

	mu sync.Mutex // Makes each use of a blob come wholly before or after its eviction.
}

// OpenStore creates or reopens the store in dir, and removes what a crash left half
// written.
//
// Each Put evicts the least recently used blobs while the store holds more than
// limit bytes. It spares those used in the last 10 minutes and those for which
// inUse is true, so the store can pass its limit. Only Put and Link call inUse, which may
// be nil and may call the store.
func OpenStore(dir string, limit int64, inUse func(hash string) bool) (*Store, error) {
	dir, err := filepath.Abs(dir) // Paths are handed to workers in other folders.
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = removeIncoming(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("open the blob store: %w", err)
	}
	return &Store{dir: dir, limit: limit, maxSize: MaxSize, inUse: inUse}, nil
}

func removeIncoming(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), incoming) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// Has reports whether the store has the blob, and counts as a use of it.
func (s *Store) Has(hash string) bool {
	_, err := s.Path(hash)
	return err == nil
}

// Path returns the absolute path of the blob's file, which can be read and
// executed, and counts as a use of it.
func (s *Store) Path(hash string) (string, error) {
	if err := checkHash(hash); err != nil {
		return "", err
	}
	path := filepath.Join(s.dir, hash)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%w: %s", ErrNotFound, hash)
	} else if err != nil {
		return "", fmt.Errorf("find a blob: %w", err)
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // A disk gone read-only can still serve it.
	return path, nil
}

// Put stores all of r as the blob with this hash. When it returns nil the blob is
// on the disk, and when the content is wrong or cut short nothing is.
func (s *Store) Put(hash string, r io.Reader) error {
	if err := checkHash(hash); err != nil {
		return err
	}
	if err := s.write(hash, r); err != nil {
		return fmt.Errorf("store blob %.12s: %w", hash, err)
	}
	s.evict()
	return nil
}

func (s *Store) write(hash string, r io.Reader) error {
	f, err := os.CreateTemp(s.dir, incoming)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()

	got, size, err := hashUpTo(io.TeeReader(r, f), s.maxSize)
	if err != nil {
		return err
	}
	if got != hash {
		return fmt.Errorf("%w: the %d bytes that arrived hash to %.12s; send it again", ErrMismatch, size, got)
	}
	if err := errors.Join(f.Chmod(0o555), f.Sync(), f.Close()); err != nil {
		return err
	}
	return s.admit(f.Name(), hash)
}

// Link is Put for another store's file on the same file system, which the two then share.
func (s *Store) Link(hash, path string) error {
	draft := filepath.Join(s.dir, incoming+rand.Text())
	if err := os.Link(path, draft); err != nil {
		return err
	}
	defer os.Remove(draft)
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer f.Close()
	if got, _, err := hashUpTo(f, s.maxSize); err != nil || got != hash {
		return cmp.Or(err, ErrMismatch)
	}
	defer s.evict()
	return s.admit(draft, hash)
}

// admit gives a whole file its name.
func (s *Store) admit(draft, hash string) error {
	s.mu.Lock()
	err := errors.Join(os.Chtimes(draft, time.Time{}, time.Now()), os.Rename(draft, filepath.Join(s.dir, hash)))
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return durable.Sync(s.dir)
}

// evict does what it can: a blob that it cannot remove is tried at the next Put.
func (s *Store) evict() {
	entries, _ := os.ReadDir(s.dir)
	var blobs []fs.FileInfo
	var total int64
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && checkHash(entry.Name()) == nil {
			blobs = append(blobs, info)
			total += info.Size()
		}
	}
	slices.SortFunc(blobs, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, blob := range blobs {
		if total <= s.limit || sheltered(blob) {
			return
		}
		if (s.inUse == nil || !s.inUse(blob.Name())) && s.removeIfIdle(blob.Name()) {
			total -= blob.Size()
		}
	}
}

// removeIfIdle reports whether the blob is gone. It looks again, since the blob may
// have been used, or evicted by another Put, after it was chosen.
func (s *Store) removeIfIdle(hash string) bool {
	path := filepath.Join(s.dir, hash)
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := os.Stat(path)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return !sheltered(info) && os.Remove(path) == nil
}

func sheltered(blob fs.FileInfo) bool { return time.Since(blob.ModTime()) < shelter }
