package folder

import (
	"strings"
	"testing"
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
