package control

import (
	"encoding/json"
	"strings"

	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/python/internal/bridge"
)

// A document is a file, or a dict in its place. One parser reads both, so they take the same fields and refuse the same mistakes.
type document struct {
	File string          `json:"file"`
	Dict json.RawMessage `json:"dict"`
}

func read[T any](d document, parse func(file string, data []byte) (T, error)) (value T, err error) {
	if d.Dict == nil {
		data, err := yamlfile.ReadFile(d.File)
		if err != nil {
			return value, bridge.OrElse(err, bridge.Invalid)
		}
		return parse(d.File, data)
	}
	const name = "the dict"
	if value, err = parse(name, d.Dict); err != nil {
		return value, bridge.Invalidf("%s", strings.TrimPrefix(err.Error(), name+":1: ")) // It has no lines.
	}
	return value, nil
}
