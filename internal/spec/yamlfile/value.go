package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// A Value is one mapping, list or scalar of a file.
type Value struct {
	file string
	name string // What messages call it.
	line int
	node *yaml.Node // Never an alias.
}

// An Entry is one key of a mapping, and its value.
type Entry struct {
	Key string
	Value
}

func (v Value) child(name string, line int, node *yaml.Node) Value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return Value{file: v.file, name: name, line: line, node: node}
}

// Name returns what messages call the value: for a field, its key.
func (v Value) Name() string { return v.name }

// Named returns v under the name that messages should call it by.
func (v Value) Named(name string) Value {
	v.name = name
	return v
}

// Line returns the line of the value's key, or of the value if it has none.
func (v Value) Line() int { return v.line }

// Errorf returns an error that starts with the value's file and line.
func (v Value) Errorf(format string, args ...any) error {
	return errorAt(v.file, v.line, format, args...)
}

// IsNull reports whether the value is null or was left blank.
func (v Value) IsNull() bool { return isNull(v.node) }

// IsBlank reports whether nothing was written for the value.
func (v Value) IsBlank() bool { return v.IsNull() && v.node.Value == "" }

// IsList reports whether the value is a list.
func (v Value) IsList() bool { return v.node.Kind == yaml.SequenceNode }

// IsScalar reports whether the value is neither a mapping nor a list.
func (v Value) IsScalar() bool { return v.node.Kind == yaml.ScalarNode }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == nullTag }

// Mismatch says that the value is not what was wanted.
func (v Value) Mismatch(wanted string) error {
	found := Quote(v.node.Value)
	switch {
	case v.node.Kind == yaml.MappingNode:
		found = "a mapping"
	case v.node.Kind == yaml.SequenceNode:
		found = "a list"
	case v.IsBlank():
		found = "empty"
	}
	return v.Errorf("%s is %s; it must be %s", v.name, found, wanted)
}

// Each visits the items of a list until visit fails. Messages call an item by
// noun and position.
func (v Value) Each(noun string, visit func(Value) error) error {
	if v.node.Kind != yaml.SequenceNode {
		return v.Mismatch("a list")
	}
	for i, node := range v.node.Content {
		if err := visit(v.child(fmt.Sprintf("%s %d", noun, i), node.Line, node)); err != nil {
			return err
		}
	}
	return nil
}

// List returns what read makes of each item of a list.
func List[T any](v Value, noun string, read func(Value) (T, error)) ([]T, error) {
	var items []T
	err := v.Each(noun, func(v Value) error {
		item, err := read(v)
		items = append(items, item)
		return err
	})
	return items, err
}

// Entries returns the entries of a mapping in the file's order, with merge keys
// (<<) resolved. It refuses a key that is written twice.
func (v Value) Entries() ([]Entry, error) {
	if v.node.Kind != yaml.MappingNode {
		return nil, v.Mismatch("a mapping of keys to values")
	}
	entries := make([]Entry, 0, len(v.node.Content)/2)
	lines := map[string]int{}
	var merged []Entry
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := v.child("a key", pair[0].Line, pair[0])
		if !key.IsScalar() {
			return nil, key.Mismatch("plain text")
		}
		name := key.node.Value
		if first, taken := lines[name]; taken {
			return nil, key.Errorf("%s is given twice, first on line %d; keep one", Quote(name), first)
		}
		lines[name] = key.line
		value := v.child(label(name), key.line, pair[1])
		if key.node.Tag != mergeTag {
			entries = append(entries, Entry{name, value})
			continue
		}
		var err error
		if merged, err = value.merged(); err != nil {
			return nil, err
		}
	}
	for _, entry := range merged {
		if _, taken := lines[entry.Key]; !taken {
			lines[entry.Key] = entry.line
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// Field returns the value of a key, if v is a valid mapping that has it.
func (v Value) Field(key string) (Value, bool) {
	if v.node.Kind == yaml.MappingNode {
		entries, _ := v.Entries()
		if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Key == key }); i >= 0 {
			return entries[i].Value, true
		}
	}
	return Value{}, false
}

// merged returns the entries that a merge key brings, those that win first.
func (v Value) merged() ([]Entry, error) {
	if v.node.Kind != yaml.SequenceNode {
		return v.Entries()
	}
	sources, err := List(v, "merged item", Value.Entries)
	return slices.Concat(sources...), err
}

// label returns a key as messages show it: bare, unless that could mislead.
func label(key string) string {
	if quoted := Quote(key); key == "" || quoted != `"`+key+`"` || strings.Contains(key, " ") {
		return quoted
	}
	return key
}

// Locate puts the file and line before err. It follows the path that At and In
// recorded from v, as far as the file has it. Locate returns nil if err is nil.
func (v Value) Locate(err error) error {
	if err == nil {
		return nil
	}
	for _, step := range pathOf(err) {
		next, ok := v.follow(step)
		if !ok {
			break
		}
		v = next
	}
	return v.Errorf("%v", err)
}

func (v Value) follow(step any) (Value, bool) {
	if i, ok := step.(int); ok && v.node.Kind == yaml.SequenceNode && i < len(v.node.Content) {
		return v.child("", v.node.Content[i].Line, v.node.Content[i]), true
	}
	key, isKey := step.(string)
	if !isKey { // One item may stand in place of a list.
		return v, step == 0
	}
	entries, _ := v.Entries() // A value that is no mapping has nothing to follow.
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Key == key })
	if i < 0 { // Some readers change a key's case.
		i = slices.IndexFunc(entries, func(e Entry) bool { return strings.EqualFold(e.Key, key) })
	}
	if i < 0 {
		return Value{}, false
	}
	return entries[i].Value, true
}
