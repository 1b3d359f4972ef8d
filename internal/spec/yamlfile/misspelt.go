package yamlfile

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// DecodeAmongOthers is like DecodeKnown, but refuses a known field that is misspelt.
func (v Value) DecodeAmongOthers(fields Fields) error {
	entries, err := v.Entries()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if fields[entry.Key] != nil {
			continue
		}
		for field := range fields { // No two are so alike that the order matters.
			if misspells(entry.Key, field) {
				return entry.Errorf("unknown field %s; did you mean %q?", Quote(entry.Key), field)
			}
		}
	}
	return fields.read(entries)
}

// misspells reports whether key is a slip of the hand for field. It is far
// stricter than Nearest, since a key that is merely like a field, as hostname is
// like name and cpus like gpus, may well be another program's.
func misspells(key, field string) bool {
	const short, long = 5, 8
	key = strings.ToLower(key)
	if key == "" || len(key) > len(field)+2 || len(field) <= short && key[0] != field[0] {
		return false
	}
	for i := 1; i < len(field); i++ {
		if key == field[:i-1]+field[i:i+1]+field[i-1:i]+field[i+1:] {
			return true
		}
	}
	distance := levenshtein.ComputeDistance(key, field)
	return distance <= 1 || distance == 2 && len(field) >= long
}
