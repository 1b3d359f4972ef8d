package joblog

import (
	"bytes"
	"unicode/utf8"
)

// splitter cuts a stream into lines, wherever its writes happen to end.
//
// A line ends at "\n", "\r\n" or a lone "\r", with which a progress bar redraws
// itself. A "\r" with nothing before it makes no line.
type splitter struct {
	unfinished []byte
	afterCR    bool // The last line ended at "\r", so a "\n" now belongs to it.
}

// split calls emit for each line that p completes, and for each piece of a line
// that is longer than limit. The text is valid only during the call.
func (s *splitter) split(p []byte, limit int, emit func(text []byte, partial bool)) {
	for len(p) > 0 {
		// Looking one byte past the limit tells a full line from a longer one.
		window := p[:min(len(p), limit+1-len(s.unfinished))]
		end := lineEnd(window)
		s.unfinished = append(s.unfinished, window[:end]...)
		p = p[end:]

		switch {
		case end < len(window):
			isCR := p[0] == '\r'
			p = p[1:]
			hasText := len(s.unfinished) > 0
			if hasText || !isCR && !s.afterCR {
				emit(s.unfinished, false)
			}
			s.afterCR = isCR && (hasText || s.afterCR)
			s.unfinished = s.unfinished[:0]
		case len(s.unfinished) > limit:
			cut := runeStart(s.unfinished, limit)
			emit(s.unfinished[:cut], true)
			s.unfinished = append(s.unfinished[:0], s.unfinished[cut:]...)
		}
	}
}

// lineEnd returns the index of the first "\n" or "\r", or len(p).
func lineEnd(p []byte) int {
	if i := bytes.IndexAny(p, "\r\n"); i >= 0 {
		return i
	}
	return len(p)
}

// runeStart moves i back to the start of its character, if the text is UTF-8.
func runeStart(text []byte, i int) int {
	for j := i; j > 0 && j > i-utf8.UTFMax; j-- {
		if utf8.RuneStart(text[j]) {
			return j
		}
	}
	return i
}
