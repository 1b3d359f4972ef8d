// Package safetensors finds and checks the tensors of a checkpoint by reading
// only its headers, and encodes a header for a new file.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/muster/muster/transport"
)

const (
	// prefixSize is the little-endian length that comes before the header.
	prefixSize = 8
	maxHeader  = 100_000_000
	// sniffSize is enough of a file's start to tell what else it is.
	sniffSize = 64
)

// An Entry is a tensor's place in a file.
type Entry struct {
	Name  string
	DType transport.DType
	Shape []int64
	// Offset counts from the start of the file.
	Offset, Size int64
}

// A File is one safetensors file whose header agrees with its size.
type File struct {
	Path     string
	Entries  []Entry // In order of offset.
	Metadata map[string]string
}

func readFile(path string) (File, error) {
	f, size, err := open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	file, err := parse(f, size)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	file.Path = path
	return file, nil
}

// open refuses an empty file, and all but regular ones, since opening a pipe would hang.
func open(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, pathError(path, err)
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s: not a regular file", path)
	}
	if info.Size() == 0 {
		return nil, 0, fmt.Errorf("%s: the file is empty; download it again", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, pathError(path, err)
	}
	return f, info.Size(), nil
}

func pathError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if target, notLink := os.Readlink(path); notLink == nil {
		return fmt.Errorf("%s: a link to %s: %w", path, target, err)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func parse(r io.ReaderAt, size int64) (File, error) {
	start := make([]byte, min(size, sniffSize))
	if _, err := r.ReadAt(start, 0); err != nil {
		return File{}, err
	}
	headerSize, err := checkPrefix(start, size)
	if err != nil {
		return File{}, err
	}
	header := make([]byte, headerSize)
	if _, err := r.ReadAt(header, prefixSize); err != nil {
		return File{}, err
	}
	file, err := decodeHeader(header)
	if err != nil {
		return File{}, err
	}
	dataStart := prefixSize + headerSize
	if err := checkOffsets(file.Entries, size-dataStart); err != nil {
		return File{}, err
	}
	for i := range file.Entries {
		file.Entries[i].Offset += dataStart
	}
	return file, nil
}

// checkPrefix returns the size of the header, once it is safe to allocate.
func checkPrefix(start []byte, size int64) (int64, error) {
	var claimed uint64
	if len(start) >= prefixSize {
		claimed = binary.LittleEndian.Uint64(start)
	}
	body := bytes.TrimLeft(start[min(len(start), prefixSize):], " \t\r\n")
	opensObject := len(body) == 0 || body[0] == '{'
	// A valid length can look like another format's magic, so magic only explains a failure.
	if !opensObject || claimed == 0 || claimed > maxHeader {
		if err := otherFormat(start); err != nil {
			return 0, err
		}
	}
	switch {
	case size < prefixSize:
		return 0, fmt.Errorf("truncated: %d bytes are too few for a safetensors file; download it again", size)
	case !opensObject || claimed == 0:
		return 0, errors.New("not a safetensors file: it does not start with a length and a JSON header")
	case claimed > maxHeader:
		return 0, fmt.Errorf("the header claims %d bytes, over the limit of 100 MB", claimed)
	case int64(claimed) > size-prefixSize:
		return 0, fmt.Errorf("truncated: the header needs %d bytes, but %d are there; download it again", claimed, size-prefixSize)
	}
	return int64(claimed), nil
}

// otherFormat names what people often have in place of a checkpoint.
func otherFormat(start []byte) error {
	const convert = "; convert it to safetensors"
	has := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	switch {
	case has("version https://git-lfs"):
		return errors.New("a Git LFS pointer, not the file itself; run `git lfs pull` in its repository")
	case has("PK\x03\x04"):
		return errors.New("not a safetensors file, but a zip archive such as torch.save writes" + convert)
	case has("\x80\x02"), has("\x80\x03"), has("\x80\x04"), has("\x80\x05"):
		return errors.New("not a safetensors file, but a Python pickle such as older torch.save writes" + convert)
	case has("GGUF"):
		return errors.New("not a safetensors file, but a GGUF model" + convert)
	case has("<!DOCTYPE"), has("<!doctype"), has("<html"):
		return errors.New("not a safetensors file, but a web page; download it again")
	}
	return nil
}

// checkOffsets sorts the entries, and checks that they tile the data exactly.
func checkOffsets(entries []Entry, dataSize int64) error {
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size, b.Size))
	})
	var end int64
	for i, e := range entries {
		switch {
		case e.Offset < end:
			return fmt.Errorf("tensor %q: overlaps tensor %q: it starts at offset %d, and that one ends at %d",
				e.Name, entries[i-1].Name, e.Offset, end)
		case e.Offset > end:
			return fmt.Errorf("tensor %q: a gap of %d bytes comes before its offset %d", e.Name, e.Offset-end, e.Offset)
		case e.Size > dataSize-e.Offset:
			return fmt.Errorf("tensor %q: truncated: it ends at offset %d, but the file has %d bytes of data; download it again",
				e.Name, e.Offset+e.Size, dataSize)
		}
		end += e.Size
	}
	if end < dataSize {
		return fmt.Errorf("%d bytes at the end belong to no tensor", dataSize-end)
	}
	return nil
}
