package joblog

import (
	"bytes"
	"strings"
	"sync"
)

const (
	tailLines = 10
	tailWidth = 512 // Bytes kept of each line.
)

// Tail is a writer that keeps the last 10 lines that are not blank, each cut to
// 512 bytes, for the message of a failure. The zero value is ready, and is safe
// for concurrent use.
type Tail struct {
	mu       sync.Mutex
	splitter splitter
	lines    [tailLines][]byte // A ring.
	count    int               // How many lines have entered it.
	skipping bool              // The rest of a long line is arriving.
}

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.splitter.split(p, tailWidth, t.add)
	return len(p), nil
}

func (t *Tail) add(text []byte, partial bool) {
	if !t.skipping && !blank(text) {
		slot := &t.lines[t.count%tailLines]
		*slot = append((*slot)[:0], text...)
		if partial {
			*slot = append(*slot, "..."...)
		}
		t.count++
	}
	t.skipping = partial
}

// String returns the lines, an unfinished one included, as valid UTF-8 with no
// newline at the end.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var lines []string
	for i := max(t.count-tailLines, 0); i < t.count; i++ {
		lines = append(lines, string(t.lines[i%tailLines]))
	}
	if rest := t.splitter.unfinished; !t.skipping && !blank(rest) {
		lines = append(lines, string(rest))
	}
	return strings.ToValidUTF8(strings.Join(lines[max(len(lines)-tailLines, 0):], "\n"), "\uFFFD")
}

func blank(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 }
