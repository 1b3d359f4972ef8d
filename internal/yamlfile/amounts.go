package yamlfile

import "strings"

// Amounts reads a mapping of names to numbers. A name that differs only in case
// from one of the proper names is given that spelling. The amount of a name in
// parsers is read by its function, so that it may have a unit.
func (v Value) Amounts(proper []string, parsers map[string]func(string) (float64, error)) (map[string]float64, error) {
	entries, err := v.Entries()
	if err != nil {
		return nil, err
	}
	amounts := make(map[string]float64, len(entries))
	for _, entry := range entries {
		name := entry.Key
		for _, spelling := range proper {
			if strings.EqualFold(name, spelling) {
				name = spelling
			}
		}
		if _, taken := amounts[name]; taken {
			return nil, entry.Errorf("%s: %s is given twice, in different spellings; keep one", v.name, name)
		}
		if entry.IsNull() && entry.node.Value == "" {
			return nil, entry.Errorf("%s: %s has no amount; write it as in {GPU: 0.5}, with a space after the colon", v.name, entry.name)
		}
		value := entry.Named(v.name + ": " + entry.name)
		if parse := parsers[name]; parse != nil && value.IsScalar() {
			amounts[name], err = parse(value.node.Value)
			err = value.Locate(In(v.name, err))
		} else {
			amounts[name], err = value.Number()
		}
		if err != nil {
			return nil, err
		}
	}
	return amounts, nil
}
