package placefile

import (
	"strings"

	"github.com/muster/muster/internal/spec/yamlfile"
)

// Selector reads a placement.Selector.
func Selector[S ~map[string]string](v yamlfile.Value) (S, error) {
	if v.IsNull() {
		return S{}, nil
	}
	entries, err := v.Entries()
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// Inside braces, YAML ends an unquoted in(a,b) at the comma.
		if entry.IsNull() && strings.HasSuffix(entry.Key, ")") {
			return nil, entry.Errorf(`a selector is cut at a comma; put it in quotes, as in "in(a,b)"`)
		}
	}
	return v.TextMap()
}
