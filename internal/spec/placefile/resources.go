// Package placefile reads the fields that request, job and nodes files share.
// Package placement imports it, so it cannot name that package's types.
package placefile

import (
	"strings"

	"github.com/muster/muster/internal/spec/accelerator"
	"github.com/muster/muster/internal/spec/yamlfile"
)

const memory = "memory"

// Resources reads a mapping of names to amounts. CPU, memory and the
// accelerators may be written in any case, and memory with a unit.
func Resources(v yamlfile.Value, parseMemory func(string) (float64, error)) (map[string]float64, error) {
	entries, err := v.Entries()
	if err != nil {
		return nil, err
	}
	amounts := make(map[string]float64, len(entries))
	for _, entry := range entries {
		name := Respell(Respell(entry.Key, "CPU", memory), accelerator.Names...)
		if _, taken := amounts[name]; taken {
			return nil, entry.Errorf("%s: %s is given twice, in different spellings; keep one", v.Name(), name)
		}
		if entry.IsBlank() {
			return nil, entry.Errorf("%s: %s has no amount; write it as in {GPU: 0.5}, with a space after the colon", v.Name(), entry.Name())
		}
		value := entry.Named(v.Name() + ": " + entry.Name())
		if name == memory && value.IsScalar() {
			amounts[name], err = yamlfile.Parsed(func(text string) (float64, error) {
				size, err := parseMemory(text)
				return size, yamlfile.In(v.Name(), err)
			})(value)
		} else if amounts[name], err = value.Number(); err != nil {
			if _, notSize := yamlfile.Parsed(parseMemory)(value); notSize == nil && hasUnit(value) {
				err = entry.Errorf("%s: %s has a unit, which only %s may; did you mean that?", v.Name(), entry.Name(), memory)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return amounts, nil
}

// Respell returns the one of the proper names that differs from name only in case, or else name.
func Respell(name string, proper ...string) string {
	for _, spelling := range proper {
		if strings.EqualFold(name, spelling) {
			return spelling
		}
	}
	return name
}

func hasUnit(v yamlfile.Value) bool {
	text, _ := v.Text() // It has been read once already.
	_, isNumber := yamlfile.ParseNumber(strings.TrimSpace(text))
	return !isNumber
}
