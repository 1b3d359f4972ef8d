package wording

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable makes text from elsewhere safe to show. A terminal acts on control characters: they can hide or forge
// lines, retitle a window, or fill the clipboard. So each is written out, as in \u001b. Newlines and tabs stay, and a
// byte that is not UTF-8 becomes U+FFFD. The escapes are JSON's, so encoded JSON keeps its meaning.
func Printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, acts) {
		return text
	}
	var shown strings.Builder
	for _, r := range text {
		if acts(r) {
			fmt.Fprintf(&shown, `\u%04x`, r)
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

func acts(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}

// PrintableWriter passes each write through [Printable], so a write must not end within a character.
func PrintableWriter(w io.Writer) io.Writer { return writer{w} }

type writer struct{ to io.Writer }

func (w writer) Write(data []byte) (int, error) {
	if _, err := io.WriteString(w.to, Printable(string(data))); err != nil {
		return 0, err
	}
	return len(data), nil
}
