// Package unpack restores a working folder from the archive that package folder
// writes. It stands apart so that a node does not link what only packing needs.
package unpack

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// maxSize is the limit of a blob. It is checked here too, because a small archive
// of sparse files can stand for any amount.
const maxSize = 2 << 30

// Folder unpacks a tar archive of folders, files and symbolic links into dir,
// which it creates if need be.
//
// It writes nothing outside dir, and replaces no file. A link may point anywhere,
// but nothing is written through one that leaves dir. Of a file's mode only the
// executable bit is kept. After an error dir may hold a part of the archive, so
// unpack under a temporary name and rename.
func Folder(r io.Reader, dir string) error {
	if err := extract(tar.NewReader(r), dir); err != nil {
		return fmt.Errorf("unpack the working folder: %w", err)
	}
	return nil
}

func extract(archive *tar.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	for room := int64(maxSize); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if room -= max(header.Size, 0); room < 0 {
			return fmt.Errorf("%q takes it past the limit of 2 GiB", header.Name)
		}
		if err := create(root, header, archive); err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
}

func create(root *os.Root, header *tar.Header, content io.Reader) error {
	if !filepath.IsLocal(header.Name) {
		return errors.New("the name leads outside the folder")
	}
	name := path.Clean(header.Name)
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeReg:
		mode := fs.FileMode(0o644)
		if header.Mode&0o100 != 0 {
			mode = 0o755
		}
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Close())
	default:
		return errors.New("it is not a file, a folder or a symbolic link")
	}
}
