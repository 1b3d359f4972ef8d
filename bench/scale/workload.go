package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/placement"
)

const mostBundles = 64

// workload returns so many requests, which take so many GPUs between them: 60% of
// those as whole GPUs, and 40% as fractions. The requests that are left ask for CPUs.
func workload(groups int, gpus float64) []placement.Request {
	random := rand.New(rand.NewPCG(1, 2))
	oneOf := func(amounts ...float64) float64 { return amounts[random.IntN(len(amounts))] }
	size := sizes(random)
	whole, fractions := 0.6*gpus, 0.4*gpus
	requests := make([]placement.Request, groups)
	for i := range requests {
		n := size()
		cpus := placement.Resources{placement.CPU: oneOf(0.5, 1, 2), placement.Memory: oneOf(1, 2, 4) * (1 << 30)}
		bundles := slices.Repeat([]placement.Resources{cpus}, n)
		workers := bundles
		if n > 1 && random.IntN(4) == 0 { // The first bundle is for a driver.
			workers = bundles[1:]
		}
		take := func(budget *float64, each float64) bool {
			if each*float64(len(workers)) > *budget {
				return false
			}
			*budget -= each * float64(len(workers))
			copy(workers, placement.Repeat(len(workers), placement.Resources{placement.GPU: each, placement.CPU: 4 * each, placement.Memory: each * (32 << 30)}))
			return true
		}
		_ = take(&whole, oneOf(1, 1, 1, 1, 2, 2, 4, 8)) || take(&fractions, oneOf(0.125, 0.25, 0.5))

		strategies := []placement.Strategy{placement.Pack, placement.Pack, placement.Spread, placement.StrictSpread}
		if float64(n)*bundles[n-1][placement.GPU] <= gpusPerNode {
			strategies = append(strategies, placement.StrictPack)
		}
		requests[i] = placement.Request{Name: fmt.Sprint("group-", i), Bundles: bundles, Strategy: strategies[random.IntN(len(strategies))]}
	}
	random.Shuffle(groups, func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
	return requests
}

// sizes returns a source of sizes from 1 to mostBundles, of which n has a likelihood of n^-skew.
func sizes(random *rand.Rand) func() int {
	upTo := []float64{0}
	for n := 1; n <= mostBundles; n++ {
		upTo = append(upTo, upTo[n-1]+math.Pow(float64(n), -*skew))
	}
	return func() int {
		n, _ := slices.BinarySearch(upTo, random.Float64()*upTo[mostBundles])
		return max(n, 1)
	}
}
