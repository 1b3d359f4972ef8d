// Package yamlfile reads the YAML and JSON files that users write. It forgives
// how a file was saved and is strict about what it says, and every error gives
// the file and line.
//
// A reader walks the Value that Parse returns, and builds a Go value. Checks on
// that value need not know about files: they mark their errors with At or In,
// and Value.Locate turns the mark into a line.
package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxSize is the limit on a request or job file, in bytes, with aliases expanded.
const MaxSize = 8 << 20

// Parse reads one YAML or JSON document of at most limit bytes, which is a whole
// number of MiB. The file's name is used only in messages.
func Parse(file string, data []byte, limit int) (Value, error) {
	if len(data) > limit {
		return Value{}, errorAt(file, 1, "the file is larger than the limit of %d MiB", limit>>20)
	}
	text, err := toUTF8(file, data)
	if err != nil {
		return Value{}, err
	}
	var root *yaml.Node
	if json.Valid(text) {
		root, err = parseJSON(file, text)
	} else {
		root, err = parseYAML(file, text, limit)
	}
	if err != nil {
		return Value{}, err
	}
	if root == nil || isNull(root) {
		return Value{}, errorAt(file, 1, "the file is empty")
	}
	return Value{file: file, name: "the file", line: root.Line, node: root}, nil
}

// parseYAML returns the only document that is not empty, or nil.
func parseYAML(file string, text []byte, limit int) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(file, text, err)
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
	}
}

var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
)

// syntaxError restates the YAML parser's error.
func syntaxError(file string, text []byte, err error) error {
	match := parserMessage.FindStringSubmatch(err.Error())
	problem := match[2]
	if anchor := unknownAnchor.FindStringSubmatch(problem); anchor != nil {
		alias := "*" + anchor[1]
		return errorAt(file, lineAt(text, bytes.Index(text, []byte(alias))),
			"%s refers to no anchor; put it in quotes if it is text", Quote(alias))
	}
	line, _ := strconv.Atoi(match[1]) // The parser leaves out line 1.
	line = max(line, 1)
	if tab := tabIndent.FindIndex(text); tab != nil && (strings.Contains(problem, "tab") || strings.Contains(problem, "cannot start any token")) {
		return errorAt(file, lineAt(text, tab[0]), "this line is indented with a tab, which YAML forbids; use spaces")
	}
	return errorAt(file, line, "not valid YAML or JSON: %s", problem)
}

var tabIndent = regexp.MustCompile(`(?m)^ *\t`)

// expansion works out how large a document would be with its aliases written
// out, without writing them out.
type expansion struct {
	file    string
	limit   int
	size    int                // The text, and the aliases met so far.
	anchors map[*yaml.Node]int // The size of each anchored node that is complete.
}

func (e *expansion) measure(node *yaml.Node) (int, error) {
	if node.Kind == yaml.AliasNode {
		size, complete := e.anchors[node.Alias]
		if !complete {
			return 0, errorAt(e.file, node.Line, "the alias %s is inside the value that it refers to", Quote("*"+node.Value))
		}
		if e.size += size; e.size > e.limit {
			return 0, errorAt(e.file, node.Line, "with its aliases expanded, the file is larger than the limit of %d MiB", e.limit>>20)
		}
		return size, nil
	}
	size := len(node.Value) + 1
	for _, child := range node.Content {
		n, err := e.measure(child)
		if err != nil {
			return 0, err
		}
		size += n
	}
	if node.Anchor != "" {
		e.anchors[node] = size
	}
	return size, nil
}
