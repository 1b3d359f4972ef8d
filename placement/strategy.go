package placement

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/spec/yamlfile"
)

// A Strategy says how a group's bundles are shared out among nodes. The empty
// Strategy means Pack.
type Strategy string

// The strategies, with Ray's names.
const (
	Pack         Strategy = "PACK"          // As few nodes as possible.
	Spread       Strategy = "SPREAD"        // As many nodes as possible.
	StrictPack   Strategy = "STRICT_PACK"   // One node.
	StrictSpread Strategy = "STRICT_SPREAD" // A different node for each bundle.
)

var strategyNames = []string{string(Pack), string(Spread), string(StrictPack), string(StrictSpread)}

// ParseStrategy reads a strategy's name in any case, with - or _ between its
// words. The empty string gives Pack.
func ParseStrategy(text string) (Strategy, error) {
	name := strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(text), "-", "_"))
	if name == "" {
		return Pack, nil
	}
	if !slices.Contains(strategyNames, name) {
		return "", unknownStrategy(text)
	}
	return Strategy(name), nil
}

func (s Strategy) validate() error {
	if s != "" && !slices.Contains(strategyNames, string(s)) {
		return unknownStrategy(string(s))
	}
	return nil
}

func unknownStrategy(text string) error {
	return yamlfile.Invalidf("unknown strategy %s; %s", yamlfile.Quote(text), yamlfile.Suggest(text, strategyNames, "strategies"))
}

func (s Strategy) spreads() bool { return s == Spread || s == StrictSpread }
func (s Strategy) strict() bool  { return s == StrictPack || s == StrictSpread }
