package yamlfile

import (
	"bytes"
	"strings"
)

// findLongList returns the line on which a list passes limit items, or 0. It
// skims the text instead of parsing it, because a parsed file takes up to a
// hundred times its size in memory. It does not know block scalars, so it takes
// a list of that length inside one for a real one.
func findLongList(text []byte, limit int) int {
	var s skimmer
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if max(s.countDashes(line), s.countCommas(line)) > limit {
			return number
		}
	}
	return 0
}

// A skimmer holds the lists that are open at some line, the innermost last.
type skimmer struct {
	blocks []blockList
	flows  []flowList
}

type blockList struct{ indent, items int }

// A flowList is what a [ or a { has opened.
type flowList struct {
	items    int
	expected bool // Whether the next text starts an item.
}

// countDashes returns the position, from 1, of the item that the line starts with "- ", or 0.
func (s *skimmer) countDashes(line []byte) int {
	content := bytes.TrimLeft(line, " ")
	if len(content) < 2 || content[0] == '#' {
		return 0
	}
	indent := len(line) - len(content)
	isItem := content[0] == '-' && (content[1] == ' ' || content[1] == '\n')
	for last := len(s.blocks) - 1; last >= 0 && s.blocks[last].indent >= indent; last-- {
		if open := &s.blocks[last]; isItem && open.indent == indent {
			open.items++
			return open.items
		}
		s.blocks = s.blocks[:last]
	}
	if !isItem {
		return 0
	}
	s.blocks = append(s.blocks, blockList{indent, 1})
	return 1
}

// countCommas returns the most items that a list in brackets, or a mapping in braces, reaches on the line.
func (s *skimmer) countCommas(line []byte) (most int) {
	const deepest = 64 // Deeper text is for the parser to judge.
	for i := 0; i < len(line) && len(s.flows) <= deepest; i++ {
		c := line[i]
		startsToken := i == 0 || strings.IndexByte(" \t[{,:", line[i-1]) >= 0
		if c == '#' && startsToken {
			break
		}
		if last := len(s.flows) - 1; last >= 0 {
			switch open := &s.flows[last]; {
			case c == ']' || c == '}':
				s.flows = s.flows[:last]
			case c == ',':
				open.expected = true
			case open.expected && c > ' ':
				open.expected = false
				open.items++
				most = max(most, open.items)
			}
		}
		switch {
		case startsToken && (c == '[' || c == '{'):
			s.flows = append(s.flows, flowList{expected: true})
		case startsToken && (c == '"' || c == '\''):
			for i++; i < len(line) && line[i] != c; i++ {
				if c == '"' && line[i] == '\\' {
					i++
				}
			}
		}
	}
	return most
}
