package folder

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/blob/unpack"
)

// The last line that matches decides, so a later "*" or "!*" overrules any rules.
func FuzzIgnore(f *testing.F) {
	f.Add("*.key\n!src\n# note", "src/a.key")
	f.Add("data/**\n!data/keep/\n./top", "data/keep/x")
	f.Add("**/a/**/[!b-d]?\\ \n\\!x", "a/a/e1 ")
	f.Fuzz(func(t *testing.T, lines, path string) {
		rs, err := parseExcludes(strings.Split(lines, "\n"))
		names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
		if err != nil || len(names) == 0 {
			return
		}
		rs.ignore(names, false)
		rs.ignore(names, true)
		if !rs.with("*", 0).ignore(names, false) || rs.with("!*", 0).ignore(names, false) {
			t.Fatal("an earlier line decided")
		}
	})
}

// Whatever the files are called, and whatever two .gitignore files say, just those that the rules keep come out of the archive again.
func FuzzPack(f *testing.F) {
	f.Add("a.key\nsrc/a.key\nsrc/b\ndata/x", "\uFEFF*.key\r\ndata/", "!a.key")
	f.Add("src/deep/é \n"+strings.Repeat("long", 40), "**/deep/*\\ ", "/deep\n!/deep/")
	f.Fuzz(func(t *testing.T, names, outer, inner string) {
		dir := build(t, map[string]string{".gitignore": outer, "src/.gitignore": inner})
		top, err := readGitignore(dir, 0)
		must(t, err)
		below, err := readGitignore(dir+"/src", 1)
		must(t, err)
		kept := map[string]bool{}
		for name := range strings.SplitSeq(names, "\n") {
			path, parts := filepath.Join(dir, name), strings.Split(name, "/")
			if !fs.ValidPath(name) || strings.Contains(name, ".git") || len(parts) > 8 ||
				os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(name), 0o644) != nil {
				continue
			}
			kept[name] = true
			for i, rs := 1, top; i <= len(parts); i++ {
				if kept[name] = kept[name] && !rs.ignore(parts[:i], i < len(parts)); i == 1 && parts[0] == "src" {
					rs = slices.Concat(top, below)
				}
			}
		}
		out := t.TempDir()
		must(t, unpack.Folder(pack(t, dir), out))
		for name, want := range kept {
			if content, _ := os.ReadFile(filepath.Join(out, name)); (string(content) == name) != want {
				t.Errorf("%q holds %q; the rules keep it: %t", name, content, want)
			}
		}
	})
}
