// Package naming holds the rules for what users may call things. Its errors match placement.ErrInvalid.
package naming

import (
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/internal/spec/yamlfile"
)

const maxNameBytes = 253

// Check checks the name of a group, job, node, actor or resource. It must
// be 1 to 253 bytes of printable UTF-8, with no white space.
func Check(name string) error {
	return CheckWord("name", name)
}

// CheckWord is Check for a name that errors call by its kind, such as "label key".
func CheckWord(kind, word string) error {
	if word == "" {
		return yamlfile.Invalidf("the %s is empty", kind)
	}
	for _, r := range word {
		if unicode.IsSpace(r) {
			return yamlfile.Invalidf("the %s %s has white space; use - or _ instead", kind, yamlfile.Quote(word))
		}
	}
	return CheckText(kind, word)
}

// CheckText is CheckWord for a text that may be empty, and may have spaces.
func CheckText(kind, text string) error {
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

// UsersMaySet reports whether a MUSTER_ variable is one of the two that a role may set, and that workers inherit from their node.
func UsersMaySet(variable string) bool {
	return variable == "MUSTER_BACKENDS" || variable == "MUSTER_NCCL_LIBRARY"
}
