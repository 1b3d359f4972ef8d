package muster_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestGuaranteesNameTestsThatExist(t *testing.T) {
	exists, declaration := map[string]bool{}, regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		} else if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			exists[string(match[1])] = true
		}
		return err
	})
	page, readErr := os.ReadFile("docs/guarantees.md")
	named := regexp.MustCompile("`(Test\\w+)`").FindAllSubmatch(page, -1)
	if err != nil || len(named) == 0 {
		t.Fatal("cannot read the tests, or the page:", err, readErr)
	}
	for _, match := range named {
		if !exists[string(match[1])] {
			t.Errorf("docs/guarantees.md names %s, and there is no such test", match[1])
		}
	}
}
