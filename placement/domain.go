package placement

import (
	"cmp"
	"fmt"
	"iter"

	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/internal/wording"
)

// NodeLevel is the lowest level: each node is a domain of its own.
const NodeLevel = "node"

// levels are the labels that nest, the widest first. Two racks of one name are
// different domains if their blocks, zones or regions differ.
var levels = [...]string{"region", "zone", "block", "rack"}

// A Domain keeps bundles together: on one node, or on nodes that agree in a label.
type Domain struct {
	// Level is NodeLevel or a label's key. The labels region, zone, block and rack
	// nest, in that order. A node without the label is in no domain of that level.
	Level string
	// Preferred makes it a wish, which is met if that costs the strategy no node.
	Preferred bool
	// Every cuts the bundles into runs of this length, each of which gets a domain.
	// It must divide their number. With 0, they are one run.
	Every int
	// From and To limit it to the bundles from index From up to, but not including,
	// To. A To of 0 is the end of the group.
	From, To int
}

// span returns the bundles that d is about in a group of the given size, and the length of each run.
func (d Domain) span(bundles int) (from, to, every int) {
	to = cmp.Or(d.To, bundles)
	return d.From, to, cmp.Or(d.Every, to-d.From)
}

// Runs yields the first index of each of a valid domain's runs in a group of the given size, and the index after its last.
func (d Domain) Runs(bundles int) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for from, to, every := d.span(bundles); from < to && yield(from, from+every); {
			from += every
		}
	}
}

func (r Request) checkTopology() error {
	const most, mostLevels = 8, 16 // Entries about one bundle, and different levels.
	covered, named := 0, map[string]bool{}
	for i, d := range r.Topology {
		from, to, every := d.span(len(r.Bundles))
		err := naming.CheckWord("level", d.Level)
		named[d.Level] = true
		switch covered += to - from; {
		case err != nil:
		case from < 0 || from >= to || to > len(r.Bundles):
			err = yamlfile.Invalidf("it is about the bundles from %d up to %d, and the request has %d", from, to, len(r.Bundles))
		case every < 1 || (to-from)%every != 0:
			err = yamlfile.At(yamlfile.Invalidf("every is %d, which does not divide %s into runs", every, wording.Count(to-from, "bundle")), "every")
		case d.Level == NodeLevel && !d.Preferred && every > 1 && r.Strategy == StrictSpread:
			err = yamlfile.Invalidf("it keeps %d bundles on one node, which STRICT_SPREAD forbids; use SPREAD", every)
		case len(named) > mostLevels:
			err = yamlfile.Invalidf("the limit is %d different levels", mostLevels)
		case covered > most*len(r.Bundles):
			err = yamlfile.Invalidf("the limit is %d entries for each bundle", most)
		}
		if err != nil {
			return yamlfile.In(fmt.Sprintf("topology entry %d", i), err, i)
		}
	}
	return nil
}
