package placement

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/spec/yamlfile"
)

// A Selector limits a bundle to the nodes whose labels match all of its
// entries. Each maps a label's key to one of four forms:
//
//	v          the label is v
//	!v         the label is not v, or is missing
//	in(a,b)    the label is a or b
//	!in(a,b)   the label is neither, or is missing
type Selector map[string]string

// A term is one entry of a Selector, parsed.
type term struct {
	key     string
	negated bool
	values  []string
}

// terms is a parsed Selector, in order of key.
type terms []term

var inList = regexp.MustCompile(`^(?i:in) *\((.*)\)$`)

// Validate checks that each entry has one of the four forms. The error matches ErrInvalid.
func (s Selector) Validate() error {
	_, err := s.parse()
	return err
}

func (s Selector) parse() (terms, error) {
	if len(s) == 0 {
		return nil, nil
	}
	var parsed terms
	for _, key := range slices.Sorted(maps.Keys(s)) {
		t, err := parseTerm(key, s[key])
		if err != nil {
			return nil, yamlfile.At(err, key)
		}
		parsed = append(parsed, t)
	}
	return parsed, nil
}

func parseTerm(key, form string) (term, error) {
	if err := naming.CheckWord("label key", key); err != nil {
		return term{}, err
	}
	operand, negated := strings.CutPrefix(strings.TrimSpace(form), "!")
	values := []string{operand}
	if list := inList.FindStringSubmatch(strings.TrimSpace(operand)); list != nil {
		values = strings.Split(list[1], ",")
	}
	for i, value := range values {
		value = strings.TrimSpace(value)
		if value == "" && form != "" || strings.ContainsAny(value, "(),") || strings.IndexAny(value, "!=") == 0 {
			return term{}, yamlfile.Invalidf(`the selector for %s is %s; write "v", "!v", "in(a,b)" or "!in(a,b)", with the quotes`, key, yamlfile.Quote(form))
		}
		if err := naming.CheckText("label value", value); err != nil {
			return term{}, err
		}
		values[i] = value
	}
	return term{key: key, negated: negated, values: values}, nil
}

func (t term) matches(labels map[string]string) bool {
	value, labelled := labels[t.key]
	return (labelled && slices.Contains(t.values, value)) != t.negated
}

func (t term) equal(o term) bool {
	return t.key == o.key && t.negated == o.negated && slices.Equal(t.values, o.values)
}

func (ts terms) match(labels map[string]string) bool {
	for _, t := range ts {
		if !t.matches(labels) {
			return false
		}
	}
	return true
}

func (t term) String() string {
	form := strings.Join(t.values, ",")
	if len(t.values) > 1 {
		form = "in(" + form + ")"
	}
	if t.negated {
		form = "!" + form
	}
	return t.key + "=" + form
}

func (ts terms) String() string {
	parts := make([]string, len(ts))
	for i, t := range ts {
		parts[i] = t.String()
	}
	return strings.Join(parts, " and ")
}
