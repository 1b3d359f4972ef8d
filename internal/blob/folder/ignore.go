package folder

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
)

// rule is one line of a .gitignore.
//
// go-git matches its names one at a time. Given a whole line, it also matches all
// that is below a match, and never retries a "**". That ships files that git
// ignores ("*.key", then "!src") and drops files that git keeps ("data/**", then
// "!data/keep").
type rule struct {
	depth      int                 // Of the folder whose file it is from.
	names      []gitignore.Pattern // A nil stands for "**".
	negated    bool
	folderOnly bool
}

// rules are in order of rising priority.
type rules []rule

// ignore reports whether to leave out a path whose folders are all kept.
func (rs rules) ignore(names []string, isFolder bool) bool {
	for _, r := range slices.Backward(rs) {
		if (isFolder || !r.folderOnly) && match(r.names, names[r.depth:]) {
			return !r.negated
		}
	}
	return false
}

func match(patterns []gitignore.Pattern, names []string) bool {
	// Only the latest "**" ever needs to take more names.
	p, n, retryP, retryN := 0, 0, -1, 0
	for n < len(names) {
		switch {
		case p < len(patterns) && patterns[p] == nil:
			p++
			retryP, retryN = p, n
		case p < len(patterns) && patterns[p].Match(names[n:n+1], false) != gitignore.NoMatch:
			p, n = p+1, n+1
		case retryP >= 0:
			retryN++
			p, n = retryP, retryN
		default:
			return false
		}
	}
	return p == len(patterns)
}

// with returns the rules and that of one more line, unless it is blank or a comment.
func (rs rules) with(line string, depth int) rules {
	if !strings.HasSuffix(line, `\ `) {
		line = strings.TrimRight(line, " ")
	}
	if line == "" || line[0] == '#' {
		return rs
	}
	r := rule{depth: depth}
	line, r.negated = strings.CutPrefix(line, "!")
	line, r.folderOnly = strings.CutSuffix(line, "/")
	if !strings.Contains(line, "/") {
		line = "**/" + line
	}
	if strings.HasSuffix(line, "/**") {
		line += "/*" // What is inside the folder, and not the folder.
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(line, "/"), "/") {
		var pattern gitignore.Pattern
		if name != "**" {
			// The "!" keeps one in the name literal. Go spells "[!a]" as "[^a]".
			pattern = gitignore.ParsePattern("!"+strings.ReplaceAll(name, "[!", "[^"), nil)
		}
		r.names = append(r.names, pattern)
	}
	return append(rs, r)
}

// readGitignore returns the rules of the folder's .gitignore. As git does, it reads
// only a regular file, and lets a malformed line match nothing.
func readGitignore(dir string, depth int) (rs rules, err error) {
	file := filepath.Join(dir, ".gitignore")
	if info, _ := os.Lstat(file); info == nil || !info.Mode().IsRegular() {
		return nil, nil
	}
	content, err := os.ReadFile(file)
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\uFEFF")) {
		rs = rs.with(strings.TrimRight(line, "\r\n"), depth)
	}
	return rs, err
}

func parseExcludes(excludes []string) (rs rules, err error) {
	for _, line := range excludes {
		if _, err := path.Match(line, ""); err != nil {
			return nil, fmt.Errorf("excludes: %q is not a pattern: write it as a line of .gitignore", line)
		}
		// To git "./data" matches nothing, which no one who writes it means.
		if strings.HasPrefix(strings.TrimPrefix(line, "!"), "./") {
			line = strings.Replace(line, "./", "/", 1)
		}
		rs = rs.with(line, 0)
	}
	return rs, nil
}
