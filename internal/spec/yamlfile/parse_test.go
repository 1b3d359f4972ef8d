package yamlfile

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func parseTexts(text string) (map[string]string, error) {
	root, err := Parse("f", []byte(text), Limits{Bytes: 1 << 20})
	if err != nil {
		return nil, err
	}
	return root.TextMap()
}

func TestParseForgivesHowAFileWasSaved(t *testing.T) {
	const clean = "a: 1.10\nb: é/😀\n"
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"BOM and CRLF":     "\ufeffa: 1.10\r\nb: é/😀\r\n",
		"CR":               "a: 1.10\rb: é/😀",
		"UTF-16 LE":        encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16 BE":        encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"UTF-16, no BOM":   encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
		"UTF-32":           encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"document markers": "---\n# A comment.\n" + clean + "---\n",
		"JSON":             "\t{\n\t\"a\"\n\t:1.10,\"b\":\"\\u00e9\\/\\ud83d\\ude00\"}",
		"merge keys":       "<<: [{a: 1.10, b: x}, {a: 2}]\nb: é/😀",
	} {
		if got, err := parseTexts(text); err != nil || !reflect.DeepEqual(got, map[string]string{"a": "1.10", "b": "é/😀"}) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestParseRefusesWithTheLine(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	for text, want := range map[string]string{
		"":                                 "1: the file is empty",
		"# Only a comment.\n---\n":         "1: the file is empty",
		strings.Repeat(" ", 1<<20+1):       "1: the file is larger than the limit of 1 MiB",
		bomb:                               "6: with its aliases expanded, the file is larger than the limit of 1 MiB",
		"a: 1\nb: &b [*b]":                 `2: the alias "*b" is inside the value that it refers to`,
		"a: 1\nb: *.log":                   "2: not valid YAML or JSON: did not find expected alphabetic or numeric character; put quotes",
		"a: 1\nb: *logs":                   `2: "*logs" refers to no anchor`,
		"a: 1\n---\nb: 2":                  "2: a second YAML document starts here",
		"a: 1\nb: 2\na: 3":                 `3: "a" is given twice, first on line 1`,
		"{\"a\": 1,\n\n\"a\": 2}":          `3: "a" is given twice, first on line 1`,
		"a:\n\tb: 1":                       "2: this line is indented with a tab",
		"a: 1\nb: 2\nc: d: e":              "3: not valid YAML or JSON",
		"a: 1\nb: 2\nc: [d\n":              "3: not valid YAML or JSON",
		"a: 1\nb: 2\n- c\n":                "3: not valid YAML or JSON",
		"a:\n  b: 1\n  c: 2\n d: 3\n":      "4: not valid YAML or JSON",
		"a:\n  b:\n    c: 2\n   d: 3":      "4: not valid YAML or JSON",
		"{\"a\":1,\n\"b\":[]\n\"c\":3}":    "2: not valid YAML or JSON",
		"a: 1\nb: caf\xe9":                 "2: byte 0xE9 is not UTF-8",
		"a: 1\nb: \x00":                    "2: the control character U+0000 is not allowed",
		"a: 1\nb: 2\nc: [d\n\n# x\ne: 1":   "3: not valid YAML or JSON",
		"a: 1\nb: 'c\nd: 1\ne: 1":          "2: not valid YAML or JSON",
		"a: 1\nb: @c":                      "2: not valid YAML or JSON: found character that cannot start any token; put quotes",
		"a: 1\né: ! c":                     `2: é starts with "!", which YAML reads as a tag`,
		"```yaml\na: 1\n```":               "1: this line is a Markdown code fence",
		"// Saved.\n{\"a\":1}":             "1: a comment starts with //",
		"{\n\"a\": 1,\n// Why.\n\"b\": 2}": "3: a comment starts with //",
		"a:\u00a01\nb: 2":                  "1: this line has a no-break or wide space",
		"a: 1\n[b]: 2":                     "2: a key is a list",
		"a: 1\n<<: 2":                      `2: << is "2"; it must be a mapping`,
		"a: 1\nb:":                         "2: b is empty; it must be text",
	} {
		if _, err := parseTexts(text); !errors.Is(err, ErrInvalid) || !strings.HasPrefix(err.Error(), "f:"+want) {
			t.Errorf("%.40q:\n got: %v\nwant: f:%s", text, err, want)
		}
	}
}

func TestFindLongList(t *testing.T) {
	for text, want := range map[string]int{
		"a: [1, 2, 3,]\nb: [1, 2, 3]":                      0,
		"a: [{b: 1, c: 2, d: 3}, [1, 2], 3]":               0,
		"a: {b: 1, c: 2, d: 3, e: 4}":                      1,
		`a: ["1,2,3,4", '1,2,3,4', "\",1,2"] # [1,2,3,4]`:  0,
		"a:\n- 1\n- 2\nb:\n- 3\n- 4":                       0,
		"a:\n- b:\n  - 1\n  - 2\n- c:\n  - 3\n  - 4":       0,
		`{"a":[{"b":1},{"b":2},{"b":3},{"b":4}]}`:          1,
		"a: [1,\n  2, 3,\n  4]":                            3,
		"a:\n  - b: 1\n    c: 2\n\n# x\n  - 2\n  -\n  - 4": 8,
	} {
		if got := findLongList([]byte(text), 3); got != want {
			t.Errorf("%q: got line %d, want %d", text, got, want)
		}
	}
}

func TestLocateFollowsThePathAsFarAsItLeads(t *testing.T) {
	root, err := Parse("f", []byte("a: 1\nb:\n  - c: 1\n  - c: 2\n    d: 3\n"), Limits{Bytes: MaxSize})
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"d": "f:5: item: wrong", "missing": "f:4: item: wrong"} {
		if got := root.Locate(In("item", At(errors.New("wrong"), key), "b", 1)); got.Error() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	known := []string{"env", "workers", "working_dir", "max_restarts"}
	for name, want := range map[string]string{
		"wrokers": "workers", "WORKERS": "workers", "num_workers": "workers", "workingDir": "working_dir",
		"restarts": "max_restarts", "environment": "env", "image": "", "x": "",
	} {
		if got, _ := Nearest(name, known); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
