// Package folder packs a job's working folder for shipping.
//
// The archive is a tar that depends only on names, contents and executable bits,
// so an unchanged folder has the same hash and is not shipped again. Empty folders
// are kept.
//
// Left out are .git, what the .gitignore files in the folder and below it list,
// and what the job's excludes list. Excludes are written as lines of a .gitignore
// at the top, and have the last word: "!weights.bin" ships a file that git ignores.
//
// A symbolic link is shipped as a link, and never followed. A relative one that
// leaves the folder is made absolute, so that it still reaches its target on a
// shared file system. A socket, pipe or device is refused by name.
package folder

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// maxSize is the limit of a blob, which the whole archive must fit.
const maxSize = 2 << 30

// ErrTooLarge reports a folder whose archive would pass the limit of 2 GiB.
var ErrTooLarge = errors.New("too large to ship")

// Pack writes the archive of dir to w. It looks at the whole folder first, and
// writes nothing if the folder is too large or holds what cannot be shipped.
func Pack(ctx context.Context, dir string, excludes []string, w io.Writer) error {
	list, err := survey(ctx, dir, excludes)
	if err == nil {
		err = list.write(cancellable{ctx, w})
	}
	if err != nil {
		return fmt.Errorf("working folder %s: %w", dir, err)
	}
	return nil
}

func (l *listing) write(w io.Writer) error {
	archive := tar.NewWriter(w)
	buffer := make([]byte, 256<<10)
	for _, e := range l.entries {
		if err := archive.WriteHeader(e.header()); err != nil {
			return err
		}
		if e.kind == tar.TypeReg {
			if err := copyFile(archive, filepath.Join(l.root, e.name), e.size, buffer); err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

// copyFile copies the size that the file had when it was listed, so a log that is
// still growing does no harm.
func copyFile(w io.Writer, path string, size int64, buffer []byte) error {
	f, err := os.Open(path)
	if err != nil {
		return unreadable(err)
	}
	defer f.Close()
	n, err := io.CopyBuffer(w, io.LimitReader(f, size), buffer)
	if err == nil && n < size {
		return fmt.Errorf("%q shrank while it was being packed; try again, or add it to excludes", path)
	}
	return err
}

func unreadable(err error) error {
	return fmt.Errorf("%w; make it readable, or add it to excludes", err)
}

// cancellable is a writer that fails once its context has ended.
type cancellable struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellable) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(p)
}
