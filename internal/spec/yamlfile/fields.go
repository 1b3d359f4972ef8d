package yamlfile

import (
	"maps"
	"slices"
)

// Fields maps the name of each field of a mapping to the function that reads it.
type Fields map[string]func(Value) error

// Into returns a field's function that stores what read returns.
func Into[T any](target *T, read func(Value) (T, error)) func(Value) error {
	return func(v Value) (err error) {
		*target, err = read(v)
		return err
	}
}

// ListInto returns a field's function that stores what List returns.
func ListInto[T any](target *[]T, noun string, read func(Value) (T, error)) func(Value) error {
	return Into(target, func(v Value) ([]T, error) { return List(v, noun, read) })
}

// Decode reads a mapping's fields in the file's order, and refuses one that is
// unknown. A field that is null counts as left out.
func (v Value) Decode(fields Fields) error {
	entries, err := v.Entries()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if fields[entry.Key] == nil {
			return entry.Errorf("unknown field %s; %s", Quote(entry.Key), Suggest(entry.Key, slices.Sorted(maps.Keys(fields)), "fields"))
		}
	}
	return fields.read(entries)
}

// DecodeKnown is like Decode, but passes over unknown fields.
func (v Value) DecodeKnown(fields Fields) error {
	entries, err := v.Entries()
	if err != nil {
		return err
	}
	return fields.read(entries)
}

func (f Fields) read(entries []Entry) error {
	for _, entry := range entries {
		if read := f[entry.Key]; read != nil && !entry.IsNull() {
			if err := read(entry.Value); err != nil {
				return err
			}
		}
	}
	return nil
}
