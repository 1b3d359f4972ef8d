// Package stored holds what each release has stored, and tests that this one opens all of it.
//
// Each archive in testdata is from real heads and nodes, and is never rewritten. TestFixtureIsRecorded
// in test/faults/heads makes one. It holds:
//
//	founder/        the folder of a head that has only a log
//	saved.snapshot  the file that `muster snapshot save` wrote of that head
//	head/           the folder of the head restored from it: a snapshot, and entries after that
//	node/           the folder of the node, named a, that ran the jobs of both
//	NAME.json       the [Ledger] of each of the first three
//	view.json       the [View] of the last head
//	logs.json       its [Logs]
package stored

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Files returns the content of each regular file below dir, by its path from there. The
// content of a LOCK is left out: it is not data, but names a process and its machine.
func Files(dir string) (map[string]string, error) {
	files, root := map[string]string{}, os.DirFS(dir)
	return files, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		var content []byte
		if entry.Name() != "LOCK" {
			content, err = fs.ReadFile(root, path)
		}
		files[path] = string(content)
		return err
	})
}

// Pack writes files to a new archive. It refuses to replace one.
func Pack(archive string, files map[string]string) error {
	file, err := os.OpenFile(archive, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(file)
	out := tar.NewWriter(zipped)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if err == nil {
			err = out.WriteHeader(&tar.Header{Name: path, Mode: 0o600, Size: int64(len(files[path]))})
		}
		if err == nil {
			_, err = io.WriteString(out, files[path])
		}
	}
	return errors.Join(err, out.Close(), zipped.Close(), file.Close())
}

// Unpack writes an archive's files below dir.
func Unpack(archive, dir string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for in := tar.NewReader(unzipped); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		path := filepath.Join(dir, header.Name)
		content, err := io.ReadAll(in)
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
}
