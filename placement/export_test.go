package placement

import "context"

// PlanTwice plans with shortlists and without, and says how many steps each took.
func (l *Ledger) PlanTwice(req Request, kept []Slot) (slots [2][]Slot, steps [2]int) {
	for i := range slots {
		e := newEffort(context.Background())
		e.thorough = i == 1
		slots[i], _ = e.plan(l.now, newTask(l.now, req, kept, nil))
		steps[i] = e.steps
	}
	return slots, steps
}

// PlanAround is Plan for a valid request, of which the ledger may hold some bundles.
func (l *Ledger) PlanAround(req Request, kept []Slot) ([]Slot, *Wait) {
	slots, wait, err := l.planAround(context.Background(), req, kept)
	if err != nil {
		panic(err)
	}
	return slots, wait
}
