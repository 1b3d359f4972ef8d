package wording

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var shown = map[string]string{
	"naïve 日本語 🙂\tand\nmore": "naïve 日本語 🙂\tand\nmore",
	"\x1b]0;title\a":         `\u001b]0;title\u0007`,
	"failed\rfine\x7f":       `failed\u000dfine\u007f`,
	"\u009b2J \x9b2J":        `\u009b2J ` + "\ufffd2J",
	"a\u202eb\u2028":         `a\u202eb\u2028`,
}

func TestPrintable(t *testing.T) {
	for text, want := range shown {
		if got := Printable(text); got != want {
			t.Errorf("%q is shown as %q, want %q", text, got, want)
		}
	}
}

func FuzzPrintable(f *testing.F) {
	for text := range shown {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := Printable(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
			t.Fatalf("shown as %q", got)
		}
		encoded, _ := json.Marshal(text)
		var decoded string
		if err := json.Unmarshal([]byte(Printable(string(encoded))), &decoded); err != nil || decoded != string([]rune(text)) {
			t.Fatalf("as JSON it comes back as %q, %v", decoded, err)
		}
	})
}
