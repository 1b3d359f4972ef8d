package folder

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/wording"
)

// blockSize is the unit of a tar archive, which ends with two empty blocks.
const blockSize = 512

// entry is one member of the archive.
type entry struct {
	name       string // Relative to the root. A folder's ends in a slash.
	kind       byte   // A tar type flag.
	size       int64
	executable bool
	target     string // Of a link.
}

func (e entry) header() *tar.Header {
	// Unlike PAX, the GNU format takes names that are not UTF-8 as they are.
	h := &tar.Header{Format: tar.FormatGNU, Typeflag: e.kind, Name: e.name, Linkname: e.target, Size: e.size, Mode: 0o644}
	if e.executable {
		h.Mode = 0o755
	}
	return h
}

// packedSize returns how many bytes of the archive the entry takes.
func (e entry) packedSize() (int64, error) {
	var header bytes.Buffer
	err := tar.NewWriter(&header).WriteHeader(e.header())
	return int64(header.Len()) + (e.size+blockSize-1)/blockSize*blockSize, err
}

// listing is what an archive will hold.
type listing struct {
	root     string // Absolute, with no link in it.
	excludes rules
	entries  []entry          // In the archive's order; no longer kept once it is too large.
	size     int64            // Of the archive.
	topLevel map[string]int64 // What each entry of the root adds to size.
}

func survey(ctx context.Context, dir string, excludes []string) (*listing, error) {
	l := &listing{size: 2 * blockSize, topLevel: map[string]int64{}}
	var err error
	if l.excludes, err = parseExcludes(excludes); err != nil {
		return nil, err
	}
	if l.root, err = realFolder(dir); err != nil {
		return nil, err
	}
	if err := l.walk(ctx, nil, nil); err != nil {
		return nil, err
	}
	if l.size > maxSize {
		return nil, l.tooLarge()
	}
	return l, nil
}

func realFolder(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return "", fs.ErrNotExist
	} else if err == nil && !info.IsDir() {
		return "", errors.New("it is a file; name the folder that holds it")
	}
	return filepath.EvalSymlinks(dir)
}

// walk adds what is in one folder, given as the names that lead to it. Ignored holds
// the rules of the .gitignore files above it.
func (l *listing) walk(ctx context.Context, folder []string, ignored rules) error {
	dir := filepath.Join(l.root, filepath.Join(folder...))
	children, err := os.ReadDir(dir)
	if err != nil {
		return unreadable(err)
	}
	own, err := readGitignore(dir, len(folder))
	if err != nil {
		return err
	}
	ignored = slices.Concat(ignored, own)
	all := slices.Concat(ignored, l.excludes)

	for _, child := range children {
		if err := ctx.Err(); err != nil {
			return err
		}
		names := append(slices.Clip(folder), child.Name())
		if child.Name() == ".git" || all.ignore(names, child.IsDir()) {
			continue
		}
		if err := l.add(path.Join(names...), child); err != nil {
			return err
		}
		if child.IsDir() {
			if err := l.walk(ctx, names, ignored); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *listing) add(name string, file fs.DirEntry) error {
	e, err := l.describe(name, file)
	if err != nil {
		return err
	}
	size, err := e.packedSize()
	if err != nil {
		return fmt.Errorf("%q: %w", name, err)
	}
	l.topLevel[strings.SplitAfterN(e.name, "/", 2)[0]] += size
	if l.size += size; l.size <= maxSize {
		l.entries = append(l.entries, e)
	}
	return nil
}

func (l *listing) describe(name string, file fs.DirEntry) (entry, error) {
	switch file.Type() {
	case fs.ModeDir:
		return entry{name: name + "/", kind: tar.TypeDir, executable: true}, nil
	case fs.ModeSymlink:
		target, err := os.Readlink(filepath.Join(l.root, name))
		if err != nil {
			return entry{}, unreadable(err)
		}
		if reached := filepath.Join(path.Dir(name), target); !filepath.IsAbs(target) && !filepath.IsLocal(reached) {
			target = filepath.Join(l.root, reached)
		}
		return entry{name: name, kind: tar.TypeSymlink, target: target}, nil
	case 0:
		info, err := file.Info()
		if err != nil {
			return entry{}, unreadable(err)
		}
		return entry{name: name, kind: tar.TypeReg, size: info.Size(), executable: info.Mode()&0o100 != 0}, nil
	default:
		return entry{}, fmt.Errorf("%q is a socket, pipe or device, which cannot be shipped; add it to excludes", name)
	}
}

func (l *listing) tooLarge() error {
	names := slices.SortedFunc(maps.Keys(l.topLevel), func(a, b string) int {
		return cmp.Or(cmp.Compare(l.topLevel[b], l.topLevel[a]), cmp.Compare(a, b))
	})
	var largest []string
	for _, name := range names[:min(len(names), 5)] {
		largest = append(largest, fmt.Sprintf("%q (%s)", name, wording.Size(l.topLevel[name])))
	}
	return fmt.Errorf("%w: it packs to %s, which is %s too much: the limit is 2 GiB; its largest entries are %s; "+
		"list what the job does not need in excludes or .gitignore",
		ErrTooLarge, wording.Size(l.size), wording.Size(l.size-maxSize), strings.Join(largest, ", "))
}
