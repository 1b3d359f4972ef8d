package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest ends a message about an unknown name. It asks whether the nearest of
// the known names was meant or, if none is near, lists them as "the KINDS are".
func Suggest(name string, known []string, kinds string) string {
	if nearest, ok := Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	const most = 16
	if len(known) > most {
		return fmt.Sprintf("the %s are %s and %d more", kinds, strings.Join(known[:most], ", "), len(known)-most)
	}
	return fmt.Sprintf("the %s are %s", kinds, strings.Join(known, ", "))
}

// Nearest returns the first of the known names that is most like name, if one
// is like enough to have been meant.
func Nearest(name string, known []string) (nearest string, ok bool) {
	const longest = 256 // Comparing costs the product of the lengths.
	if len(name) > longest {
		return "", false
	}
	name = strings.ToLower(name)
	best := 0
	for _, candidate := range known {
		folded := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(name, folded)
		shorter := min(len(name), len(folded))
		misspelt := distance <= max(2, len(name)/3) && distance < shorter
		contained := shorter >= 3 && (strings.Contains(folded, name) || strings.Contains(name, folded))
		if (misspelt || contained) && (!ok || distance < best) {
			nearest, best, ok = candidate, distance, true
		}
	}
	return nearest, ok
}

// IsTypo reports whether name is known, but for its case, its separators or a slip of the
// fingers. It is much stricter than Nearest, for where other programs' names are allowed too.
func IsTypo(name, known string) bool {
	if len(name) > 2*len(known) {
		return false
	}
	a, b := separators.Replace(strings.ToLower(name)), separators.Replace(known)
	switch distance := levenshtein.ComputeDistance(a, b); {
	case len(b) >= 8:
		return distance <= 2
	case distance == 2: // Two letters that changed places.
		return slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
	default:
		return distance < 2 && a[0] == b[0]
	}
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")
