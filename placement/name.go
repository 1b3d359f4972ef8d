package placement

import (
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/internal/yamlfile"
)

const maxNameBytes = 253

// CheckName checks the name of a group, job, node, actor or resource. It must
// be 1 to 253 bytes of printable UTF-8, with no white space.
func CheckName(name string) error {
	return checkWord("name", name)
}

func checkWord(kind, word string) error {
	if word == "" {
		return yamlfile.Invalidf("the %s is empty", kind)
	}
	for _, r := range word {
		if unicode.IsSpace(r) {
			return yamlfile.Invalidf("the %s %s has white space; use - or _ instead", kind, yamlfile.Quote(word))
		}
	}
	return checkText(kind, word)
}

func checkText(kind, text string) error {
	if len(text) > maxNameBytes {
		return yamlfile.Invalidf("the %s %s is %d bytes long; the limit is %d", kind, yamlfile.Quote(text), len(text), maxNameBytes)
	}
	if !utf8.ValidString(text) {
		return yamlfile.Invalidf("the %s %s is not valid UTF-8", kind, yamlfile.Quote(text))
	}
	for _, r := range text {
		if !unicode.IsPrint(r) {
			return yamlfile.Invalidf("the %s %s has the unprintable character %U", kind, yamlfile.Quote(text), r)
		}
	}
	return nil
}
