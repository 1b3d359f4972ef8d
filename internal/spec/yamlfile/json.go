package yamlfile

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// parseJSON builds the YAML tree of a valid JSON text. The YAML parser would
// refuse some of those: tabs in certain places, surrogate pairs, long keys.
func parseJSON(file string, text []byte) (*yaml.Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	document := &yaml.Node{}
	open := []*yaml.Node{document}
	line, counted := 1, int64(0)
	for len(open) > 1 || len(document.Content) == 0 {
		token, err := decoder.Token()
		if err != nil {
			return nil, errorAt(file, line, "not valid JSON: %v", err)
		}
		line += bytes.Count(text[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, node)
		switch token {
		case json.Delim('{'):
			node.Kind = yaml.MappingNode
			open = append(open, node)
		case json.Delim('['):
			node.Kind = yaml.SequenceNode
			open = append(open, node)
		case nil:
			node.Tag, node.Value = nullTag, "null"
		default:
			node.Value = fmt.Sprint(token)
		}
	}
	return document.Content[0], nil
}
