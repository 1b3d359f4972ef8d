// Package durable makes a file appear whole, and stay through a loss of power. It is apart from datadir, whose lock a client's platform may lack.
package durable

import (
	"errors"
	"os"
	"path/filepath"
)

// WriteFile replaces the file at path, all at once. The caller sees to it that nobody else writes there meanwhile.
func WriteFile(path string, data []byte) error {
	draft := path + ".new"
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return err
	}
	return Rename(draft, path)
}

// Rename puts a finished draft in the place of path, once it is on the disk.
func Rename(draft, path string) error {
	if err := Sync(draft); err != nil {
		return err
	} else if err := os.Rename(draft, path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync puts a file's content on the disk, or the names in a folder.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
