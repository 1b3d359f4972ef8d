package placement_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/placement"
)

var seedFactor = flag.Int("seeds", 1, "run so many times the usual number of seeds")

// seeds runs a check with the seeds from 0, the same on each run.
func seeds(t *testing.T, n int, check func(t *testing.T, r *rand.Rand)) {
	seed := 0
	defer func() {
		if t.Failed() {
			t.Logf("with seed %d", seed)
		}
	}()
	for ; seed < n**seedFactor; seed++ {
		if check(t, rand.New(rand.NewPCG(uint64(seed), 1))); t.Failed() {
			t.FailNow()
		}
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// An exhaustive search, in whole numbers so that it can go to a dozen bundles. It shares no code with the package.
type exhaustive struct {
	nodes []placement.Node
	req   placement.Request
	cpus  []int
	gpus  [][]int  // Tenths that are free on each device.
	at    []int    // The node of each bundle so far.
	may   [][]bool // By bundle and node.
	needs [][2]int // CPUs, and tenths of a GPU.
	best  int
}

// bestOf returns the number of nodes that best serves the strategy under the required domains, or 0.
func bestOf(nodes []placement.Node, req placement.Request) int {
	x := &exhaustive{nodes: nodes, req: req}
	for _, n := range nodes {
		tenths := slices.Repeat([]int{10}, int(n.Resources["GPU"]))
		for device, share := range n.AvailableGPUs {
			tenths[device] = int(steps(share) / 1000)
		}
		x.cpus, x.gpus = append(x.cpus, int(n.Resources["CPU"])), append(x.gpus, tenths)
	}
	for i, bundle := range req.Bundles {
		x.may, x.needs = append(x.may, nil), append(x.needs, [2]int{int(bundle["CPU"]), int(steps(bundle["GPU"]) / 1000)})
		for _, n := range nodes {
			x.may[i] = append(x.may[i], matches(req, i, n))
		}
	}
	x.place(0, make([]int, len(nodes)))
	return x.best
}

func (x *exhaustive) place(used int, loads []int) {
	bundle, spreads := len(x.at), x.req.Strategy == placement.Spread || x.req.Strategy == placement.StrictSpread
	switch {
	case x.req.Strategy == placement.StrictPack && used > 1, x.req.Strategy == placement.StrictSpread && used < bundle:
		return
	case x.best > 0 && (spreads && min(used+len(x.needs)-bundle, len(x.nodes)) <= x.best || !spreads && used >= x.best):
		return
	case bundle == len(x.needs):
		x.best = used
		return
	}
	cpus, tenths := x.needs[bundle][0], x.needs[bundle][1]
	for node := range x.nodes {
		x.at = append(x.at, node)
		if x.may[bundle][node] && x.cpus[node] >= cpus && obeysDomains(x.req, bundle, func(b int) placement.Node { return x.nodes[x.at[b]] }) {
			x.cpus[node] -= cpus
			loads[node]++
			onEachDevice(x.gpus[node], tenths, func() { x.place(used+1/loads[node], loads) })
			loads[node]--
			x.cpus[node] += cpus
		}
		x.at = x.at[:bundle]
	}
}

// onEachDevice takes so many tenths in each way that differs, and calls then.
func onEachDevice(free []int, tenths int, then func()) {
	if tenths == 0 {
		then()
	}
	share := min(tenths, 10)
	for i := 0; i < len(free) && tenths > 0; i++ {
		if free[i] >= share && !slices.Contains(free[:i], free[i]) {
			free[i] -= share
			onEachDevice(free, tenths-share, then)
			free[i] += share
		}
	}
}

// obeysDomains compares a bundle with the first of each required run that it is in.
func obeysDomains(req placement.Request, bundle int, nodeOf func(bundle int) placement.Node) bool {
	for _, d := range req.Topology {
		if d.Preferred || bundle < d.From || d.To != 0 && bundle >= d.To {
			continue
		}
		first := d.From
		if d.Every > 0 {
			first = bundle - (bundle-d.From)%d.Every
		}
		a, b := nodeOf(first), nodeOf(bundle)
		if d.Level == "node" && a.Name != b.Name || d.Level != "node" && (b.Labels[d.Level] == "" || a.Labels[d.Level] != b.Labels[d.Level]) ||
			d.Level == "rack" && a.Labels["zone"] != b.Labels["zone"] {
			return false
		}
	}
	return true
}

func someNodes(r *rand.Rand, n int) (nodes []placement.Node) {
	for i := range n {
		node := placement.Node{
			Name: fmt.Sprint("n", i), Resources: placement.Resources{"GPU": pick(r, 4., 4, 3, 2, 0), "CPU": pick(r, 16., 12, 9)},
			Labels: map[string]string{},
		}
		zone, rack := pick(r, "x", "x", "y", ""), pick(r, "1", "1", "2", "2", "")
		for key, value := range map[string]string{"zone": zone, "rack": rack} {
			if value != "" {
				node.Labels[key] = value
			}
		}
		if node.Resources["GPU"] > 0 {
			node.AvailableGPUs = pick(r, nil, nil, map[int]float64{0: 0.7}, map[int]float64{0: 0, 1: 0.5})
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func someRequest(r *rand.Rand, size int, copies ...int) placement.Request {
	req := placement.Request{Strategy: pick(r, placement.Pack, placement.Pack, placement.Pack, placement.Spread, placement.Spread, placement.StrictPack, placement.StrictSpread)}
	for len(req.Bundles) < size {
		bundle := placement.Resources{"GPU": pick(r, 0, 0, 1, 1, 0.2, 0.3, 0.4, 0.6, 0.7, 2), "CPU": float64(1 + r.IntN(6))}
		selector := placement.Selector{}
		if form := pick(r, "", "", "", "", "", "", "", "", "x", "!y"); form != "" {
			selector["zone"] = form
		}
		for range min(pick(r, copies...), size-len(req.Bundles)) {
			req.Bundles, req.Selectors = append(req.Bundles, bundle), append(req.Selectors, selector)
		}
	}
	return req
}

func someDomain(r *rand.Rand, size int) placement.Domain {
	d := placement.Domain{Level: pick(r, "node", "rack", "rack", "zone"), From: pick(r, 0, 0, r.IntN(size)), Every: pick(r, 2, 2, 3, 4, 0)}
	if d.Every > size-d.From || d.Every == 0 {
		d.Every = 0
	} else {
		d.To = size - (size-d.From)%d.Every
	}
	return d
}

// A tally makes sure that a property was put to the test both ways.
type tally map[bool]int

func (n tally) want(t *testing.T, each int) {
	t.Helper()
	if n[true] < each || n[false] < each {
		t.Errorf("%d were placed and %d were not; want at least %d of each", n[true], n[false], each)
	}
}

func holdToExhaustiveSearch(t *testing.T, nodes []placement.Node, req placement.Request) (placed bool) {
	t.Helper()
	slots, wait := newLedger(t, nodes...).PlanAround(req, nil)
	if want := bestOf(nodes, req); nodesUsed(slots) != want {
		t.Errorf("%+v\non %+v\ngot %s; want a placement on %d nodes", req, nodes, outcome(slots, wait), want)
	}
	if wait == nil {
		checkPlan(t, nodes, req, slots)
		return true
	}
	idle := slices.Clone(nodes)
	for i := range idle {
		idle[i].AvailableGPUs = nil
	}
	if fits := bestOf(idle, req) > 0; wait.Infeasible == fits {
		t.Errorf("%+v\non %+v\ngot %+v; it fits the idle nodes: %v", req, nodes, wait, fits)
	}
	return false
}

func TestTwelveMixedBundlesAreExact(t *testing.T) {
	t.Parallel()
	placed := tally{}
	seeds(t, 24, func(t *testing.T, r *rand.Rand) {
		req := someRequest(r, 12, 1, 1, 1, 2, 3)
		req.Strategy = pick(r, placement.Pack, placement.Spread)
		placed[holdToExhaustiveSearch(t, someNodes(r, 3+r.IntN(2)), req)]++
	})
	placed.want(t, 4)
}

// With more nodes than bundles, most nodes are never asked.
func TestFewBundlesOnManyNodesAreExact(t *testing.T) {
	t.Parallel()
	seeds(t, 150, func(t *testing.T, r *rand.Rand) {
		req := someRequest(r, 2+r.IntN(3), 1, 1, 2)
		for _, bundle := range req.Bundles {
			bundle["CPU"] = min(bundle["CPU"]*2, 12)
		}
		holdToExhaustiveSearch(t, someNodes(r, 9), req)
	})
}

func TestRequiredDomainsAreExact(t *testing.T) {
	t.Parallel()
	placed := tally{}
	seeds(t, 400, func(t *testing.T, r *rand.Rand) {
		req := someRequest(r, 4+r.IntN(5), 1, 2, 4, 8)
		for range 1 + r.IntN(2) {
			req.Topology = append(req.Topology, someDomain(r, len(req.Bundles)))
		}
		if req.Validate() == nil {
			placed[holdToExhaustiveSearch(t, someNodes(r, 5), req)]++
		}
	})
	placed.want(t, 80)
}

// A preference is met exactly when that costs the strategy no node.
func TestPreferredDomainsAreMetWhenTheyAreFree(t *testing.T) {
	t.Parallel()
	met := tally{}
	seeds(t, 200, func(t *testing.T, r *rand.Rand) {
		nodes, loose := someNodes(r, 5), someRequest(r, 4+r.IntN(3), 1, 2, 4)
		wished, firm := loose, loose
		firm.Topology = []placement.Domain{someDomain(r, len(loose.Bundles))}
		wished.Topology = slices.Clone(firm.Topology)
		wished.Topology[0].Preferred = true
		if !holdToExhaustiveSearch(t, nodes, wished) {
			return
		}
		slots, _ := newLedger(t, nodes...).PlanAround(wished, nil)
		free := bestOf(nodes, firm) == nodesUsed(slots)
		if met[free]++; free {
			checkPlan(t, nodes, firm, slots)
		}
	})
	met.want(t, 20)
}

// For equal bundles, counting each domain's room gives the answer at any size.
func TestManyEqualBundlesAreExact(t *testing.T) {
	t.Parallel()
	placed := tally{}
	seeds(t, 60, func(t *testing.T, r *rand.Rand) {
		run, racks := pick(r, 1, 2, 5, 12), make([][]int, 1+r.IntN(12))
		var nodes []placement.Node
		for i := range 40 {
			rack, room := r.IntN(len(racks)), r.IntN(9)
			racks[rack] = append(racks[rack], room)
			nodes = append(nodes, placement.Node{Name: fmt.Sprint("n", i), Resources: placement.Resources{"GPU": float64(room)}, Labels: map[string]string{"rack": fmt.Sprint(rack)}})
		}
		req := placement.Request{Strategy: pick(r, placement.Pack, placement.Spread), Bundles: placement.Repeat(run*((13+r.IntN(180))/run+1), placement.Resources{"GPU": 1})}
		if run > 1 {
			req.Topology = []placement.Domain{{Level: "rack", Every: run}}
		}
		// best holds the best number of nodes for each number of bundles, in the racks so far.
		best := map[int]int{0: 0}
		for _, rooms := range racks {
			rooms = slices.DeleteFunc(rooms, func(room int) bool { return room == 0 })
			slices.SortFunc(rooms, func(a, b int) int { return b - a })
			next := map[int]int{}
			for taken, used, have := 0, 0, 0; have >= taken || used < len(rooms); {
				if have < taken {
					have, used = have+rooms[used], used+1
					continue
				}
				for before, count := range best {
					old, known := next[before+taken]
					if req.Strategy == placement.Spread {
						next[before+taken] = max(old, count+min(taken, len(rooms)))
					} else if !known || count+used < old {
						next[before+taken] = count + used
					}
				}
				taken += run
			}
			best = next
		}
		slots, wait := newLedger(t, nodes...).PlanAround(req, nil)
		if want := best[len(req.Bundles)]; nodesUsed(slots) != want || wait != nil && !wait.Infeasible {
			t.Errorf("%s of %d in runs of %d on %v: got %s; want %d nodes", req.Strategy, len(req.Bundles), run, racks, outcome(slots, wait), want)
		}
		if placed[wait == nil]++; wait == nil {
			checkPlan(t, nodes, req, slots)
		}
	})
	placed.want(t, 8)
}

// Past a dozen, an answer need not be the best, but what it claims is true.
func TestLargerRequestsClaimOnlyWhatIsTrue(t *testing.T) {
	t.Parallel()
	placed := tally{}
	seeds(t, 12, func(t *testing.T, r *rand.Rand) {
		nodes, req := someNodes(r, 4), someRequest(r, 14, 1, 1, 2)
		req.Strategy = placement.Pack
		slots, wait := newLedger(t, nodes...).PlanAround(req, nil)
		if placed[wait == nil]++; wait == nil {
			checkPlan(t, nodes, req, slots)
		} else if !undecided(wait) && bestOf(nodes, req) > 0 {
			t.Errorf("%+v fits %+v, but got %+v", req, nodes, wait)
		}
	})
	placed.want(t, 2)
}

func TestASetApartIsSpreadWhileTheRestPacks(t *testing.T) {
	nodes := uniformNodes(3, placement.Resources{"GPU": 4, "CPU": 4})
	req := placement.Request{Bundles: slices.Concat(placement.Repeat(2, placement.Resources{"GPU": 1, "CPU": 1}), placement.Repeat(3, placement.Resources{"CPU": 1})), Apart: [][]int{{2, 3, 4}}}
	if got := outcome(newLedger(t, nodes...).PlanAround(req, nil)); got != "n00000[0], n00000[1], n00000, n00001, n00002" {
		t.Errorf("got %s", got)
	}
	// The best fit for the rest is the one node that the set can use.
	nodes = []placement.Node{{Name: "disk", Resources: placement.Resources{"CPU": 2, "disk": 1}}, {Name: "plain", Resources: placement.Resources{"CPU": 3}}}
	req = placement.Request{Bundles: []placement.Resources{{"CPU": 2}, {"CPU": 1, "disk": 1}}, Apart: [][]int{{1}}}
	if got := outcome(newLedger(t, nodes...).PlanAround(req, nil)); got != "plain, disk" {
		t.Errorf("got %s", got)
	}
}

func TestManyFractionsOnOneNodeAllGetDevices(t *testing.T) {
	nodes := uniformNodes(1, placement.Resources{"GPU": 8})
	req := placement.Request{Bundles: slices.Concat(
		placement.Repeat(11, placement.Resources{"GPU": 0.21}), placement.Repeat(10, placement.Resources{"GPU": 0.25}), placement.Repeat(10, placement.Resources{"GPU": 0.29}),
	)}
	slots, _ := newLedger(t, nodes...).PlanAround(req, nil)
	checkPlan(t, nodes, req, slots)
}

// Bundles 0 and 1 can share a switch while 1 and 2 share a pod, but the solver looks only for one pod for all three.
func TestDomainsThatCrossAreNeverCalledInfeasible(t *testing.T) {
	var nodes []placement.Node
	for i, labels := range []map[string]string{{"switch": "1", "pod": "x"}, {"switch": "1", "pod": "y"}, {"switch": "2", "pod": "y"}, {"switch": "3", "pod": "x"}} {
		nodes = append(nodes, placement.Node{Name: fmt.Sprint(i), Resources: placement.Resources{"GPU": 1}, Labels: labels})
	}
	req := placement.Request{Bundles: placement.Repeat(3, placement.Resources{"GPU": 1}), Topology: []placement.Domain{{Level: "switch", To: 2}, {Level: "pod", From: 1}}}
	if _, wait := newLedger(t, nodes...).PlanAround(req, nil); wait != nil && !undecided(wait) {
		t.Errorf("got %+v", wait)
	}
	// What would not fit without the domains is still proven.
	req.Bundles = placement.Repeat(3, placement.Resources{"GPU": 2})
	if _, wait := newLedger(t, nodes...).PlanAround(req, nil); wait == nil || !wait.Infeasible {
		t.Errorf("got %+v", wait)
	}
}

func TestRequestsThatWouldTakeTooLongAreRefused(t *testing.T) {
	req := placement.Request{Bundles: placement.Repeat(100, placement.Resources{"CPU": 1})}
	levels, sets := req, req
	for i := range 65 {
		levels.Topology, sets.Apart = append(levels.Topology, placement.Domain{Level: fmt.Sprint("l", i), From: i, To: i + 1}), append(sets.Apart, []int{i})
	}
	for limit, req := range map[string]placement.Request{"the limit is 16 different levels": levels, "the limit is 64": sets} {
		if err := req.Validate(); err == nil || !strings.Contains(err.Error(), limit) {
			t.Errorf("got %v; want %q", err, limit)
		}
	}
}

// The search for a spread of these reaches its bound, and the one for a packing does not.
func TestSpreadIsPlacedWhereverPackIs(t *testing.T) {
	t.Parallel()
	nodes := []placement.Node{
		{Name: "a", Resources: placement.Resources{"GPU": 4}, Labels: map[string]string{"rack": "a"}},
		{Name: "b", Resources: placement.Resources{"GPU": 8}, Labels: map[string]string{"rack": "b"}},
	}
	req := placement.Request{Strategy: placement.Spread, Topology: []placement.Domain{{Level: "rack", Every: 2}}}
	for _, gpus := range []float64{0.53, 0.33, 0.31, 0.15, 0.16, 0.2, 1, 0.51, 0.32, 0.32, 0.4, 0.25, 0.26, 0.27, 0.25, 0.5} {
		req.Bundles = append(req.Bundles, placement.Resources{"GPU": gpus})
	}
	slots, _ := newLedger(t, nodes...).PlanAround(req, nil)
	checkPlan(t, nodes, req, slots)
}
