package placement

import (
	"context"
	"slices"
)

// A Wait says why a request is not placed.
type Wait struct {
	// Reason is a sentence for people. Its wording may change.
	Reason string
	// Infeasible is true if the request is proven not to fit the present nodes
	// even when they are idle.
	Infeasible bool
}

// Plan finds a slot for each bundle of req, or says why it cannot. It reserves nothing, and
// the same ledger and request always give the same answer. It takes no notice of groups
// that wait; a [Queue] does. It fails if the request is malformed, or ctx ends.
func (l *Ledger) Plan(ctx context.Context, req Request) ([]Slot, *Wait, error) {
	return l.planAround(ctx, req, nil)
}

// planAround is Plan for a group that holds some bundles; see [Entry.Kept].
func (l *Ledger) planAround(ctx context.Context, req Request, kept []Slot) ([]Slot, *Wait, error) {
	if err := req.Validate(); err != nil {
		return nil, nil, err
	}
	e, t := newEffort(ctx), newTask(l.now, req, kept, nil)
	slots, proven := e.plan(l.now, t)
	var wait *Wait
	if slots == nil {
		if wait = e.infeasible(l, t, true); wait == nil {
			wait = &Wait{Reason: e.explain(l.now, t, proven, false)}
		}
	}
	if e.abandoned {
		return nil, nil, context.Cause(ctx)
	}
	return slots, wait, nil
}

// infeasible returns a Wait if the task is proven not to fit the idle cluster. A group
// under repair can still move whole, so for one that must be proven impossible too.
func (e *effort) infeasible(l *Ledger, t task, repair bool) *Wait {
	idle := l.idleBut(t)
	if s, proven := e.fit(idle, t); s != nil || !proven {
		return nil
	}
	if repair && idle.byName != l.idle.byName {
		idle, t = l.idle, t.anew()
		if s, proven := e.fit(idle, t); s != nil || !proven {
			return nil
		}
	}
	return &Wait{Reason: e.explain(idle, t, true, true), Infeasible: true}
}

// idleBut returns the cluster with nothing on it but a task's kept bundles.
func (l *Ledger) idleBut(t task) cluster {
	idle := l.idle
	_ = idle.book(itself(), t.Bundles, t.kept) // They fit beside others, so they fit alone.
	return idle
}

// itself stands for the group that is being planned, on a copy of the cluster.
func itself() *group { return &group{tenant: &tenant{holder: "the group itself"}} }

func always(int) bool { return true }

// fit places a task under its hard constraints alone, on as few nodes as it may.
// If it returns nil, proven says whether there is no way to.
func (e *effort) fit(c cluster, t task) (_ *solution, proven bool) {
	if t.Strategy == Spread {
		t.Strategy = Pack
	}
	return e.attempt(c, t, t.required(), always)
}

func (e *effort) attempt(c cluster, t task, runs []run, counts func(bundle int) bool) (_ *solution, proven bool) {
	if len(t.want) == 0 {
		return &solution{}, true
	}
	p, doubts := newProblem(e, c, t, runs, counts), e.doubts
	s := p.solve(p.parts, c.open)
	return s, e.doubts == doubts && !e.abandoned
}

// plan is fit, with all that the request wishes for too.
func (e *effort) plan(c cluster, t task) (_ []Slot, proven bool) {
	if len(t.Apart) == 0 {
		return e.planSet(c, t, always)
	}
	setOf := make([]int, len(t.Bundles)) // From 1.
	for i, set := range t.Apart {
		for _, bundle := range set {
			setOf[bundle] = i + 1
		}
	}
	wanted := make([][]int, len(t.Apart)+1)
	for _, bundle := range t.want {
		wanted[setOf[bundle]] = append(wanted[setOf[bundle]], bundle)
	}
	// inTurn places the sets one after another, after the other bundles, which may have their slots already.
	inTurn := func(given []Slot) []Slot {
		c, t := c, t
		for set, want := range wanted {
			if t.want = want; len(want) == 0 {
				continue
			} else if set > 0 {
				t.Strategy = Spread
			}
			slots := given
			if set > 0 || given == nil {
				if slots, _ = e.planSet(c, t, func(bundle int) bool { return setOf[bundle] == set }); slots == nil {
					return nil
				}
			}
			t.kept = c.settleIn(t, slots)
		}
		return t.kept
	}
	if slots := inTurn(nil); slots != nil {
		return slots, true
	}
	// A set may need what an earlier one took, so only a plan for all of them at once proves anything.
	all, proven := e.planSet(c, t, always)
	if all != nil {
		if slots := inTurn(all); slots != nil {
			return slots, true
		}
	}
	return all, proven
}

// settleIn books the wanted bundles in their slots, where they fit, and returns those beside the kept ones.
func (c *cluster) settleIn(t task, slots []Slot) []Slot {
	added, kept := make([]Slot, len(slots)), slices.Clone(t.kept)
	for _, bundle := range t.want {
		added[bundle], kept[bundle] = slots[bundle], slots[bundle]
	}
	_ = c.book(itself(), t.Bundles, added)
	return kept
}

// planSet meets the hard constraints, and then each preferred domain that costs the strategy no node.
func (e *effort) planSet(c cluster, t task, counts func(bundle int) bool) (_ []Slot, proven bool) {
	runs, start := t.required(), e.steps
	best, proven := e.attempt(c, t, runs, counts)
	if best == nil && !proven && t.Strategy == Spread { // Packing has the same constraints, and a shorter search.
		t.Strategy = Pack
		best, proven = e.attempt(c, t, runs, counts)
	}
	if best == nil {
		return nil, proven
	}
	defer func(allowance int) { e.allowance = allowance }(e.allowance)
	e.allowance = maxSearchSteps // A wish may take many tries.
	grant := func(wishes []run) bool {
		if (len(t.want) > exactBundles || len(t.Topology) > exactBundles) && e.steps-start > maxSteps {
			return false
		}
		s, _ := e.attempt(c, t, slices.Concat(runs, wishes), counts)
		if s == nil || s.cost.nodes > best.cost.nodes {
			return false
		}
		best = s
		return true
	}
	for _, d := range t.Topology {
		if !d.Preferred || d.Level == NodeLevel && t.Strategy == StrictSpread {
			continue
		}
		// The runs that cannot have their wish get the nearest wider level that they can.
		wishes := slices.DeleteFunc(d.runs(len(t.Bundles)), func(r run) bool {
			i, _ := slices.BinarySearch(t.want, r.from)
			return i == len(t.want) || t.want[i] >= r.to
		})
		for _, level := range widening(d.Level) {
			for i := range wishes {
				wishes[i].level = level
			}
			granted := len(wishes)
			if granted > 0 && !grant(wishes) {
				granted = greatest(granted-1, func(n int) bool { return grant(wishes[:n]) })
			}
			runs, wishes = append(runs, wishes[:granted]...), wishes[granted:]
		}
	}
	return t.slots(best), true
}

// widening returns a level, and those that it nests in from the narrowest.
func widening(level string) []string {
	wider := slices.Clone(levels[:])
	if level != NodeLevel {
		wider = wider[:max(slices.Index(wider, level), 0)]
	}
	slices.Reverse(wider)
	return append([]string{level}, wider...)
}
