package placement

import "fmt"

// A Wait says why a request is not placed.
type Wait struct {
	// Reason is a sentence for people. Its wording may change.
	Reason string
	// Infeasible is true if the request is proven not to fit the present nodes
	// even when they are idle.
	Infeasible bool
}

// Plan finds a slot for each bundle of req, or says why it cannot. It reserves
// nothing, and the same ledger and request always give the same answer. A
// malformed request gets an infeasible Wait with Validate's message.
//
// To repair a group that has lost a node, pass its slots as kept, with the lost
// ones emptied. The others, which the ledger must already hold, come back as
// they are, and count towards the strategy. For a new group, kept is nil.
func (l *Ledger) Plan(req Request, kept []Slot) ([]Slot, *Wait) {
	if err := req.Validate(); err != nil {
		return nil, &Wait{Reason: err.Error(), Infeasible: true}
	}
	if len(kept) != 0 && len(kept) != len(req.Bundles) {
		return nil, &Wait{Reason: fmt.Sprintf("the group has %s for %s", plural(len(kept), "slot"), plural(len(req.Bundles), "bundle"))}
	}
	if len(l.accounts) == 0 {
		return nil, &Wait{Reason: "the cluster has no nodes; start one with `node --join ADDRESS`", Infeasible: true}
	}
	slots, refused := l.attempt(req, kept, false)
	if refused == nil {
		return slots, nil
	}
	if _, always := l.attempt(req, nil, true); always != nil && always.proven {
		return nil, &Wait{Reason: always.reason, Infeasible: true}
	}
	return nil, &Wait{Reason: refused.reason}
}

// attempt solves a request on the cluster as it is, or as it would be if idle.
// Of the idle cluster it says only whether it refuses.
func (l *Ledger) attempt(req Request, kept []Slot, idle bool) ([]Slot, *refusal) {
	p, err := newProblem(l, req, kept, idle)
	if err != nil {
		return nil, &refusal{reason: err.Error()}
	}
	moves, refused := p.solve()
	if refused != nil || idle {
		return nil, refused
	}
	return p.slots(moves), nil
}

// A refusal is the solver's answer when it has no placement.
type refusal struct {
	reason string
	proven bool // False if the solver gave up.
}

// solve places every bundle that is not kept. It tries, in order of cost, proofs
// that this is impossible, a greedy pass, and a search that starts from the
// greedy result if that could be bettered.
func (p *problem) solve() ([]move, *refusal) {
	if p.count == 0 {
		return nil, nil
	}
	p.survey()
	if reason := p.disprove(); reason != "" {
		return nil, &refusal{reason: reason, proven: true}
	}
	s := &search{problem: p}
	if p.greedy() {
		s.record()
	}
	p.undoTo(0)
	// For equal bundles the greedy pass is exact.
	exhaustive := len(p.shapes) == 1 || s.run()
	switch {
	case s.best != nil:
		return s.best, nil
	case exhaustive:
		return nil, &refusal{reason: p.noArrangement(), proven: true}
	}
	return nil, &refusal{reason: p.undecided()}
}
