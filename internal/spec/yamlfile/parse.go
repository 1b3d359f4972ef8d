// Package yamlfile reads the YAML and JSON files that users write. It forgives
// how a file was saved and is strict about what it says, and every error gives
// the file and line.
//
// A reader walks the Value that Parse returns, and builds a Go value. Checks on
// that value need not know about files: they mark their errors with At or In,
// and Value.Locate turns the mark into a line.
package yamlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// MaxSize is the limit on a request or job file, in bytes, with aliases expanded.
const MaxSize = 8 << 20

// Limits bounds what Parse takes on.
type Limits struct {
	// Bytes is the most that the file may hold, with aliases expanded. It is a
	// whole number of MiB.
	Bytes int
	// Items, unless it is 0, is the length past which a list is refused with the
	// message TooLong, before the file is parsed. Lists in some rare styles go
	// unnoticed, so the caller must still check the values that it reads.
	Items   int
	TooLong string
}

// Parse reads one YAML or JSON document. The file's name is used only in messages.
func Parse(file string, data []byte, limits Limits) (Value, error) {
	if len(data) > limits.Bytes {
		return Value{}, errorAt(file, 1, "the file is larger than the limit of %d MiB", limits.Bytes>>20)
	}
	text, err := toUTF8(file, data)
	if err != nil {
		return Value{}, err
	}
	if limits.Items > 0 {
		if line := findLongList(text, limits.Items); line > 0 {
			return Value{}, errorAt(file, line, "%s", limits.TooLong)
		}
	}
	var root *yaml.Node
	if json.Valid(text) {
		root, err = parseJSON(file, text)
	} else {
		root, err = parseYAML(file, text, limits.Bytes)
	}
	if err != nil {
		return Value{}, err
	}
	if root == nil || isNull(root) {
		return Value{}, fmt.Errorf("%s:1: %w", file, ErrEmpty)
	}
	if root.Kind == yaml.ScalarNode { // A slip can make a whole file read as one text.
		if err := slipNear(file, text, root.Line); err != nil {
			return Value{}, err
		}
	}
	return Value{file: file, name: "the file", line: root.Line, node: root}, nil
}

// parseYAML returns the only document that is not empty, or nil.
func parseYAML(file string, text []byte, limit int) (*yaml.Node, error) {
	var root *yaml.Node
	source := &lineReader{text: text}
	decoder := yaml.NewDecoder(source)
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(file, text, source.offset, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
			continue
		case root != nil:
			return nil, errorAt(file, document.Line, "a second YAML document starts here; keep one in each file")
		}
		root = document.Content[0]
		aliases := expansion{file: file, limit: limit, size: len(text), anchors: map[*yaml.Node]int{}}
		if _, err := aliases.measure(root); err != nil {
			return nil, err
		}
		restoreBareTags(root, findBareTags(text))
	}
}

// A position is a line and a column, from 1, as the YAML parser counts them.
type position struct{ line, column int }

// findBareTags returns the position of each ! that stands alone.
func findBareTags(text []byte) map[position]bool {
	found := map[position]bool{}
	at := position{1, 1}
	for offset, r := range string(text) {
		if r == '!' && offset+1 < len(text) && text[offset+1] <= ' ' {
			found[at] = true
		}
		if at.column++; r == '\n' {
			at = position{at.line + 1, 1}
		}
	}
	return found
}

// restoreBareTags marks the values that start with a lone !. The parser drops it
// without trace, which would turn the selector "! H100" into its opposite.
func restoreBareTags(node *yaml.Node, found map[position]bool) {
	if found[position{node.Line, node.Column}] {
		node.Tag, node.Style = "!", node.Style|yaml.TaggedStyle
	}
	for _, child := range node.Content {
		restoreBareTags(child, found)
	}
}
