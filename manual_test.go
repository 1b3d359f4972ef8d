package muster_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// read returns the text of each file that is wanted, by its path. It leaves out hidden folders, and what tools have made.
func read(t *testing.T, wanted func(path string) bool) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		made := path == "bin" || path == "dist" || filepath.Base(path) == "node_modules"
		if err == nil && entry.IsDir() && path != "." && (made || strings.HasPrefix(entry.Name(), ".")) {
			return fs.SkipDir
		} else if err != nil || !wanted(path) {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatal("cannot read the files:", err)
	}
	return files
}

func TestLinksLeadSomewhere(t *testing.T) {
	code, link := regexp.MustCompile("(?s)```.*?```"), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading, dropped := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^a-z0-9 _-]`)
	pages, anchors := read(t, func(path string) bool { return strings.HasSuffix(path, ".md") }), map[string]bool{}
	for path, text := range pages {
		pages[path] = code.ReplaceAllString(text, "")
		for _, match := range heading.FindAllStringSubmatch(pages[path], -1) {
			anchors[path+"#"+strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")] = true
		}
	}
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil || match[2] != "" && !anchors[target+"#"+match[2]] {
				t.Errorf("%s: the link %s leads nowhere", path, match[0][1:])
			}
		}
	}
}

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	var source strings.Builder
	for _, text := range read(t, func(path string) bool {
		return (strings.HasSuffix(path, ".go") || strings.HasSuffix(path, ".py")) && !strings.Contains(path, "test")
	}) {
		source.WriteString(text)
	}
	page := read(t, func(path string) bool { return path == "docs/troubleshooting.md" })["docs/troubleshooting.md"]
	quoted := regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(page, -1)
	if len(quoted) == 0 {
		t.Fatal("the page quotes no message")
	}
	for _, match := range quoted {
		if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(match[1]), "…", ".*")).MatchString(source.String()) {
			t.Errorf("nothing says %q", match[1])
		}
	}
}

func TestGuaranteesNameTestsThatExist(t *testing.T) {
	exists, declaration := map[string]bool{}, regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	for _, text := range read(t, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		for _, match := range declaration.FindAllStringSubmatch(text, -1) {
			exists[match[1]] = true
		}
	}
	page := read(t, func(path string) bool { return path == "docs/guarantees.md" })["docs/guarantees.md"]
	named := regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(page, -1)
	if len(named) == 0 {
		t.Fatal("the page names no test")
	}
	for _, match := range named {
		if !exists[match[1]] {
			t.Errorf("docs/guarantees.md names %s, and there is no such test", match[1])
		}
	}
}
