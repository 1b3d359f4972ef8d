package yamlfile

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Text returns a scalar as it was written, so 1.10, 007, true and null keep
// their spelling. A value that was left blank is refused.
func (v Value) Text() (string, error) {
	if tag := v.node.Tag; v.node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(tag, "!!") {
		return "", v.Errorf("%s starts with %s, which YAML reads as a tag; put the value in quotes", v.name, Quote(tag))
	}
	if !v.IsScalar() || v.IsBlank() {
		return "", v.Mismatch(`text (write "" for none)`)
	}
	return v.node.Value, nil
}

// Texts reads a list of texts, or one text in place of a list of one.
func (v Value) Texts() ([]string, error) {
	if !v.IsScalar() {
		return List(v, v.name+" item", Value.Text)
	}
	text, err := v.Text()
	return []string{text}, err
}

// TextMap reads a mapping whose values are all text.
func (v Value) TextMap() (map[string]string, error) {
	entries, err := v.Entries()
	if err != nil {
		return nil, err
	}
	texts := make(map[string]string, len(entries))
	for _, entry := range entries {
		if texts[entry.Key], err = entry.Text(); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

var decimal = regexp.MustCompile(`^[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// ParseNumber reads a decimal number. One that is too large comes back infinite.
func ParseNumber(text string) (float64, bool) {
	if !decimal.MatchString(text) {
		return 0, false
	}
	number, _ := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return number, true
}

// Number returns a finite decimal number, which may be in quotes.
func (v Value) Number() (float64, error) {
	number, ok := ParseNumber(strings.TrimSpace(v.node.Value))
	if !ok || math.IsInf(number, 0) {
		return 0, v.Mismatch("a finite number, such as 2 or 0.5")
	}
	return number, v.checkBase()
}

// octal matches the whole numbers that YAML 1.1, and so PyYAML, reads as another number than YAML 1.2 does.
var octal = regexp.MustCompile(`^[-+]?0+[1-7][0-7]+$`)

func (v Value) checkBase() error {
	if text := strings.TrimSpace(v.node.Value); octal.MatchString(strings.ReplaceAll(text, "_", "")) {
		return v.Errorf("%s is %s, which some read as octal; leave out the leading 0", v.name, text)
	}
	return nil
}

// Int returns a whole number, which may be in quotes.
func (v Value) Int() (int, error) {
	number, ok := ParseNumber(strings.TrimSpace(v.node.Value))
	switch {
	case !ok || number != math.Trunc(number):
		return 0, v.Mismatch("a whole number")
	case math.Abs(number) > 1<<53:
		return 0, v.Mismatch("a smaller number")
	}
	return int(number), v.checkBase()
}

// Count returns a whole number above 0, for a field in whose Go value 0 asks for the default.
func (v Value) Count() (int, error) {
	n, err := v.Int()
	if err == nil && n < 1 {
		err = v.Errorf("%s is %d; it must be at least 1, or left out for the default", v.name, n)
	}
	return n, err
}

// Bool returns true or false, which may be spelt as in YAML 1.1.
func (v Value) Bool() (bool, error) {
	switch strings.ToLower(strings.TrimSpace(v.node.Value)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, v.Mismatch("true or false")
}

// Parsed returns a function that reads a scalar's text with parse.
func Parsed[T any](parse func(string) (T, error)) func(Value) (T, error) {
	return func(v Value) (parsed T, err error) {
		text, err := v.Text()
		if err != nil {
			return parsed, err
		}
		parsed, err = parse(text)
		return parsed, v.Locate(err)
	}
}
