// Package joblog keeps the output of one job's workers on one node.
//
// A log is a folder of segment files, each an eighth of the log's limit, and the
// oldest go when the limit is passed. A cursor counts the stored bytes since the
// log began, so it stays valid across rotation and restarts. Stored bytes include
// each line's origin: about 14 bytes, and the names of its group and role.
//
// Nothing is synced. A log outlives its node's process, but may lose its end when
// the machine loses power.
//
// To follow a log, take [Log.Changed] first, then [Log.Read] until it returns no
// lines, then wait on the channel.
package joblog

import (
	"fmt"
	"os"
	"slices"
	"sync"
)

const segmentsPerLog = 8

// Log is safe for concurrent use. Only one may be open on a folder.
type Log struct {
	dir   string
	limit int64

	mu       sync.Mutex
	segments []segment // Oldest first, and never empty.
	file     *os.File  // The last segment's, or nil until an append opens it.
	changed  chan struct{}
	closed   bool
}

// Open creates or reopens the log in dir, which keeps about limit bytes. A last
// record that a crash has torn is dropped.
func Open(dir string, limit int64) (*Log, error) {
	if limit <= 0 {
		return nil, fmt.Errorf("open the log in %s: its limit must be positive, not %d", dir, limit)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create a log: %w", err)
	}
	segments, err := findSegments(dir)
	if err != nil {
		return nil, fmt.Errorf("open a log: %w", err)
	}
	if len(segments) == 0 {
		segments = []segment{{}}
	}
	return &Log{dir: dir, limit: limit, segments: segments}, nil
}

// append stores whole records with one write: all of them, or none.
func (l *Log) append(records []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return os.ErrClosed
	}
	l.makeRoom(int64(len(records)))

	last := &l.segments[len(l.segments)-1]
	if l.file == nil {
		f, err := last.openForAppend(l.dir)
		if err != nil {
			return err
		}
		l.file = f
	}
	if _, err := l.file.WriteAt(records, last.offset(last.end)); err != nil {
		// Some may have been written. If this fails too, reopening cuts them off.
		_ = l.file.Truncate(last.offset(last.end))
		_ = l.closeFile()
		return err
	}
	last.end += int64(len(records))
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
	return nil
}

// makeRoom starts a segment if n more bytes would overfill the last, and removes
// the oldest while they would overfill the log.
func (l *Log) makeRoom(n int64) {
	last := l.segments[len(l.segments)-1]
	if last.size() > 0 && last.size()+n > l.limit/segmentsPerLog {
		_ = l.closeFile() // Readers skip whatever did not reach the disk.
		l.segments = append(l.segments, segment{last.end, last.end})
	}
	for len(l.segments) > 1 && last.end+n-l.segments[0].start > l.limit {
		_ = os.Remove(l.segments[0].path(l.dir)) // The next Open finds a file that stays.
		l.segments = slices.Delete(l.segments, 0, 1)
	}
}

// Read returns lines from cursor on, and the cursor after them. Cursor 0 is the
// start, and one past the end is the end. It returns no lines only at the end, and
// no more than maxBytes of stored bytes unless one line alone is larger. Dropped
// counts the stored bytes that were skipped before the first line, because they
// had been rotated away or damaged.
//
// Read never holds up a writer, and works after Close.
func (l *Log) Read(cursor int64, maxBytes int) (lines []Line, next int64, dropped int64, err error) {
	if cursor < 0 {
		return nil, 0, 0, fmt.Errorf("read the log in %s: the cursor %d is negative", l.dir, cursor)
	}
	for next = cursor; ; {
		s, found := l.segmentAfter(next)
		if !found {
			return nil, s.end, max(s.end-cursor, 0), nil
		}
		next = max(next, s.start)
		lines, size, err := s.read(l.dir, next, int64(maxBytes))
		if err != nil {
			return nil, cursor, 0, fmt.Errorf("read a log: %w", err)
		}
		if size > 0 {
			return lines, next + size, next - cursor, nil
		}
		next = s.end
	}
}

// Near returns the cursor of the line that holds the byte at offset, or of an earlier one if the log is damaged there.
func (l *Log) Near(offset int64) int64 {
	s, _ := l.segmentAfter(offset)
	cursor := s.start
	for cursor < offset {
		_, size, err := s.read(l.dir, cursor, min(offset-cursor, 1<<20))
		if err != nil || size == 0 || cursor+size > offset {
			break
		}
		cursor += size
	}
	return cursor
}

// End returns the cursor after the last line.
func (l *Log) End() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.segments[len(l.segments)-1].end
}

// segmentAfter returns the first segment with records at or after cursor, or else
// the last segment and false.
func (l *Log) segmentAfter(cursor int64) (segment, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		if s.end > cursor && s.size() > 0 {
			return s, true
		}
	}
	return l.segments[len(l.segments)-1], false
}

// Changed returns a channel that is closed at the next append. Closing the log
// does not close it.
func (l *Log) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

// Close closes the log's file. Close the writers first: later output is dropped.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.closeFile()
}

func (l *Log) closeFile() error {
	f := l.file
	if f == nil {
		return nil
	}
	l.file = nil
	return f.Close()
}
