package placement

import (
	"fmt"
	"slices"
	"strings"
)

// listBundles names one or more bundles.
func listBundles(bundles []int) string {
	if len(bundles) == 1 {
		return fmt.Sprint("bundle ", bundles[0])
	}
	first, last := bundles[0], bundles[len(bundles)-1]
	if len(bundles) > 2 && last-first == len(bundles)-1 {
		return fmt.Sprintf("bundles %d to %d", first, last)
	}
	names := make([]string, len(bundles))
	for i, bundle := range bundles {
		names[i] = fmt.Sprint(bundle)
	}
	return "bundles " + shortList(names)
}

const shortListLength = 4

// shortList joins items as in "a, b and c", and only counts those after the first few.
func shortList(items []string) string {
	if len(items) > shortListLength {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shortListLength-1], ", "), len(items)-shortListLength+1)
	}
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}

// aside puts the remarks that are not empty in brackets, after a space.
func aside(remarks ...string) string {
	remarks = slices.DeleteFunc(remarks, func(remark string) bool { return remark == "" })
	if len(remarks) == 0 {
		return ""
	}
	return " (" + strings.Join(remarks, "; ") + ")"
}
