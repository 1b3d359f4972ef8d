package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/internal/datadir/durable"
)

// Summary is what a user is told of a manifest, as client.SnapshotInfo.
type Summary struct {
	Cluster                     string
	Saved                       time.Time
	Term, Index                 uint64
	Groups, Files, MissingFiles int
}

// Summary returns what a user is told of it.
func (m Manifest) Summary() Summary {
	return Summary{m.Cluster, m.Saved, m.Term, m.Index, m.Groups, len(m.Files), len(m.Missing)}
}

// Keep puts the snapshot that write produces at path, once it is on the disk and has been read back.
// Until then, whatever was at path stays. An error of write is returned as it is.
func Keep(path string, write func(io.Writer) error) (Manifest, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return Manifest{}, fmt.Errorf("cannot write %s: it is not a regular file", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return Manifest{}, fmt.Errorf("cannot write %s: %w", path, cause.Err)
	} else if err != nil {
		return Manifest{}, err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := write(draft); err != nil {
		return Manifest{}, err
	} else if _, err := draft.Seek(0, io.SeekStart); err != nil {
		return Manifest{}, err
	}
	manifest, _, err := Read(draft, nil)
	if err == nil {
		err = durable.Rename(draft.Name(), path)
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return manifest, nil
}
