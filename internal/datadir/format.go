package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster/muster/internal/datadir/durable"
)

const (
	formatFile = "FORMAT"
	formatLine = "muster %s %d\n" // Later versions may add lines after it.
)

// format is the content of a FORMAT file.
type format struct {
	kind    string
	version int
}

// check fails unless the folder may be used in this format, and reports whether it
// is already marked so.
func (want format) check(dir string) (current bool, err error) {
	content, err := os.ReadFile(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var got format
	switch _, err := fmt.Sscanf(string(content), formatLine, &got.kind, &got.version); {
	case err != nil:
		return false, fmt.Errorf("its %s file is damaged or not Muster's (it starts %.40q); restore it, or give another --data-dir",
			formatFile, content)
	case got.kind != want.kind:
		return false, fmt.Errorf("it holds the data of a %s, not of a %s; give each its own --data-dir", got.kind, want.kind)
	case got.version > want.version:
		return false, fmt.Errorf("a newer Muster wrote it (format %d, and this one reads up to %d); upgrade, or give another --data-dir",
			got.version, want.version)
	}
	return got == want, nil
}

// write marks the folder durably, and all at once. The caller holds the lock.
func (want format) write(dir string) error {
	// The folder may be new too. Its parent need not be readable, so that can fail.
	_ = durable.Sync(filepath.Dir(dir))
	return durable.WriteFile(filepath.Join(dir, formatFile), fmt.Appendf(nil, formatLine, want.kind, want.version))
}
