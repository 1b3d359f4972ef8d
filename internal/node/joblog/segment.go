package joblog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Every segment file starts with this line, whose number is the format's version.
const (
	formatName = "muster job log "
	fileHeader = formatName + "1\n"
	headerSize = int64(len(fileHeader))
)

// segment is a file of records, named for the cursor of its first.
type segment struct {
	start, end int64
}

func (s segment) size() int64 { return s.end - s.start }

func (s segment) path(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("%019d.log", s.start))
}

// offset returns where in the file a cursor points.
func (s segment) offset(cursor int64) int64 { return headerSize + cursor - s.start }

// findSegments returns the segments in dir, oldest first. The last one ends at its
// last whole record. It changes no file.
func findSegments(dir string) ([]segment, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var segments []segment
	for _, entry := range entries {
		start, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), ".log"), 10, 62)
		s := segment{start: int64(start)}
		if err != nil || filepath.Base(s.path(dir)) != entry.Name() {
			continue
		}
		if s.end, err = s.measure(dir); err != nil {
			return nil, err
		}
		segments = append(segments, s)
	}
	if len(segments) == 0 {
		return nil, nil
	}
	last := &segments[len(segments)-1]
	for cursor := last.start; cursor < last.end; {
		_, size, err := last.read(dir, cursor, 1<<20)
		if err != nil {
			return nil, err
		}
		if size == 0 {
			last.end = cursor
		}
		cursor += size
	}
	return segments, nil
}

// measure checks the file's format, and returns the cursor at its end.
func (s segment) measure(dir string) (int64, error) {
	f, err := os.Open(s.path(dir))
	if err != nil {
		return 0, err
	}
	defer f.Close()
	header, err := readAt(f, 0, headerSize)
	if err != nil {
		return 0, err
	}
	// A header that is cut short or zeroed is damage, not another format.
	if !strings.HasPrefix(fileHeader, strings.TrimRight(string(header), "\x00")) && bytes.HasPrefix(header, []byte(formatName)) {
		return 0, fmt.Errorf("%s: a newer Muster wrote it, in a newer format; upgrade, or remove the folder", f.Name())
	}
	size, err := f.Seek(0, io.SeekEnd)
	return s.start + max(size-headerSize, 0), err
}

// read returns the records from cursor on that fit in limit bytes, or the first
// alone if it is larger. It returns none if the file is damaged there, or gone.
func (s segment) read(dir string, cursor, limit int64) (lines []Line, size int64, err error) {
	f, err := os.Open(s.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	defer f.Close()

	left := s.end - cursor
	b, err := readAt(f, s.offset(cursor), min(max(limit, recordHeader), left))
	if first := recordSize(b); err == nil && first > int64(len(b)) && first <= left {
		b, err = readAt(f, s.offset(cursor), first)
	}
	lines, size = parseRecords(b)
	return lines, size, err
}

// openForAppend opens or creates the file, cut to the segment's end.
func (s segment) openForAppend(dir string) (*os.File, error) {
	f, err := os.OpenFile(s.path(dir), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err = f.WriteString(fileHeader); err == nil {
		err = f.Truncate(s.offset(s.end))
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// readAt reads n bytes, or as many as the file has.
func readAt(f *os.File, offset, n int64) ([]byte, error) {
	b := make([]byte, n)
	got, err := f.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return b[:got], err
}
