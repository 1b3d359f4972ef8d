package placefile

import (
	"cmp"
	"strings"

	"github.com/muster/muster/internal/spec/yamlfile"
)

// domain has the fields of a placement.Domain.
type domain = struct {
	Level     string
	Preferred bool
	Every     int
	From, To  int
}

// Topology reads a list of placement.Domain, or one in place of a list of one.
func Topology[D ~domain](v yamlfile.Value) ([]D, error) {
	if v.IsList() {
		return yamlfile.List(v, "topology entry", readDomain[D])
	}
	d, err := readDomain[D](v)
	return []D{d}, err
}

func readDomain[D ~domain](v yamlfile.Value) (D, error) {
	if v.IsScalar() {
		return D{}, v.Mismatch("a mapping, such as {require: node} or {prefer: rack}")
	}
	var d domain
	var required, preferred string
	err := v.Decode(yamlfile.Fields{
		"require": yamlfile.Into(&required, readLevel),
		"prefer":  yamlfile.Into(&preferred, readLevel),
		"every":   yamlfile.Into(&d.Every, yamlfile.Value.Count),
		"from":    yamlfile.Into(&d.From, yamlfile.Value.Int),
		"to":      yamlfile.Into(&d.To, yamlfile.Value.Count),
	})
	switch {
	case err != nil:
	case required != "" && preferred != "":
		err = v.Errorf("%s has both require and prefer; give each an entry of its own, as in [{require: zone}, {prefer: rack}]", v.Name())
	case required == "" && preferred == "":
		err = v.Errorf("%s names no level; give require or prefer, as in {require: node}", v.Name())
	}
	d.Level, d.Preferred = cmp.Or(required, preferred), preferred != ""
	return D(d), err
}

// readLevel folds only the case of the node level. Any other is a label's key, in which case matters.
func readLevel(v yamlfile.Value) (string, error) {
	text, err := v.Text()
	return Respell(strings.TrimSpace(text), "node"), err
}
