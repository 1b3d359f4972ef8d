package joblog

import (
	"fmt"
	"io"
	"sync"
)

const (
	// maxText is the longest Text of a Line.
	maxText = 64 << 10
	// maxBatch bounds a writer's memory, whatever the size of a Write.
	maxBatch = 256 << 10
)

// Writer returns a writer for one stream of one worker, whose lines are stored
// with the origin given in from. A line ends at "\n", "\r\n" or a lone "\r", and
// one over 64 KiB is stored in Partial pieces. Close stores an unfinished line.
//
// The writer never fails. What the disk refuses is dropped, and the stream's next
// line that is stored says how much, and why.
func (l *Log) Writer(from Line) io.WriteCloser {
	return &writer{log: l, from: from}
}

type writer struct {
	log  *Log
	from Line

	mu       sync.Mutex
	splitter splitter
	batch    []byte // Records that wait for the end of the Write.
	batched  int    // How many lines of output they hold.
	lost     int    // Lines dropped since the last batch that was stored.
	lostTo   error
}

func (w *writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.splitter.split(p, maxText, w.add)
	w.flush()
	return len(p), nil
}

func (w *writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.admitLoss()
	if rest := w.splitter.unfinished; len(rest) > 0 {
		w.add(rest, false)
	}
	w.flush()
	w.splitter, w.batch = splitter{}, nil
	return nil
}

func (w *writer) add(text []byte, partial bool) {
	w.admitLoss()
	w.encode(text, partial)
	w.batched++
	if int64(len(w.batch)) >= min(maxBatch, w.log.limit/2) {
		w.flush()
	}
}

// admitLoss starts a batch with a notice of the lines that are missing before it.
func (w *writer) admitLoss() {
	if w.lost > 0 && len(w.batch) == 0 {
		w.encode(fmt.Appendf(nil, "muster: the node could not store %d line(s) here: %v", w.lost, w.lostTo), false)
	}
}

func (w *writer) encode(text []byte, partial bool) {
	line := w.from
	line.Text, line.Partial = text, partial
	w.batch = appendRecord(w.batch, line)
}

func (w *writer) flush() {
	if len(w.batch) == 0 {
		return
	}
	if w.lostTo = w.log.append(w.batch); w.lostTo != nil {
		w.lost += w.batched
	} else {
		w.lost = 0
	}
	w.batch, w.batched = w.batch[:0], 0
}
