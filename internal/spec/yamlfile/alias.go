package yamlfile

import "go.yaml.in/yaml/v3"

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
