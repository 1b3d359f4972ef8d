package yamlfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// Embedded returns the mapping that a text such as '{"a": 1}' spells out, and any
// other value as it is. Messages about the mapping give lines of the outer file.
func (v Value) Embedded(limits Limits) (Value, error) {
	text := v.node.Value
	if !v.IsScalar() || !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return v, nil
	}
	above := v.node.Line
	if v.node.Style&yaml.LiteralStyle == 0 { // Only under a | are the text's lines those of the file.
		above, text = above-1, strings.ReplaceAll(text, "\n", " ")
	}
	inner, err := Parse(v.file, []byte(strings.Repeat("\n", above)+text), limits)
	return inner.Named(v.name), err
}
