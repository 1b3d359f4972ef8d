package nccl

import (
	"fmt"
	"slices"
	"strings"
)

// A camp is the ranks that have something in common, in order.
type camp []int

// divide sorts ranks into camps by a key. The largest comes first, and among equals the one with the lowest rank.
func divide[T any, K comparable](byRank []T, key func(T) K) []camp {
	var camps []camp
	index := map[K]int{}
	for rank, value := range byRank {
		i, known := index[key(value)]
		if !known {
			i, camps = len(camps), append(camps, nil)
			index[key(value)] = i
		}
		camps[i] = append(camps[i], rank)
	}
	slices.SortStableFunc(camps, func(a, b camp) int { return len(b) - len(a) })
	return camps
}

// String returns "rank 3", or "ranks 0-2, 5".
func (c camp) String() string {
	if len(c) == 1 {
		return fmt.Sprint("rank ", c[0])
	}
	var runs []string
	for first, last := 0, 0; first < len(c); first = last + 1 {
		for last = first; last+1 < len(c) && c[last+1] == c[last]+1; {
			last++
		}
		if first == last {
			runs = append(runs, fmt.Sprint(c[first]))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d", c[first], c[last]))
		}
	}
	return "ranks " + strings.Join(runs, ", ")
}
