package placement

import (
	"context"
	"slices"
)

// A Search is the work on one hard request, which a [Queue] hands out so that it holds up no other.
type Search struct {
	waiter  *waiter
	inquiry inquiry
	effort  *effort
	cancel  context.CancelFunc
	verdict verdict
}

// Search returns the next hard request's search on l, or nil. Run it, on any goroutine, and then pass it to [Queue.Finish].
// It ends early with ctx, or when its group leaves the queue.
func (q *Queue) Search(ctx context.Context, l *Ledger) *Search {
	q.searches = slices.DeleteFunc(q.searches, func(w *waiter) bool { return q.waiters[w.ID] != w })
	i := slices.IndexFunc(q.searches, func(w *waiter) bool { return w.search == nil && w.found == nil })
	if i < 0 {
		return nil
	}
	q.notice(l)
	w := q.searches[i]
	ctx, cancel := context.WithCancel(ctx)
	w.wanted, w.search = false, &Search{waiter: w, inquiry: q.inquiry(w), effort: newEffort(ctx), cancel: cancel}
	w.search.inquiry.explain, q.searches = true, slices.Delete(q.searches, i, i+1)
	return w.search
}

// Run does the work. It uses neither the queue nor the ledger.
func (s *Search) Run() {
	defer s.cancel()
	s.verdict = s.effort.judge(s.inquiry)
	if s.verdict.slots != nil && len(s.inquiry.ahead) == 0 {
		// Others may take those slots before the answer is in, and not for the last time.
		s.verdict.mark = s.effort.renew(s.inquiry, newTask(s.inquiry.ledger.now, s.inquiry.Request, s.inquiry.Kept, s.inquiry.Skip))
	}
}

// Finish takes back a search that has run. [Queue.Next] acts on it.
func (q *Queue) Finish(s *Search) {
	w := s.waiter
	if w.search = nil; q.waiters[w.ID] == w && !s.effort.abandoned {
		w.found, q.fresh = s, q.fresh.with(w)
	}
}

// lookHard acts on what a search found, or asks for one. The group keeps its earmark meanwhile.
func (q *Queue) lookHard(w *waiter, in inquiry) Step {
	s := w.found
	if w.found = nil; s != nil && s.inquiry.ledger.refits == in.ledger.refits {
		v := s.verdict
		overtaken := v.mark != nil && len(in.ahead) > len(s.inquiry.ahead)
		if overtaken {
			v.mark = nil
		}
		if v.slots != nil && in.open.hasRoomFor(in.Entry, v.slots) || v.slots == nil && !overtaken && w.mayPreempt(s.inquiry, in, v.victims) {
			w.hard, w.outdated = s.effort.steps > hardSteps, 0
			step := q.conclude(w, v)
			w.explainedAt.moment = s.inquiry.ledger.moment
			return step
		}
		q.setMark(w, v.mark)
	}
	if w.hard = true; !w.wanted {
		w.wanted, q.searches = true, append(q.searches, w)
	}
	if w.line != nil || w.parked {
		return Step{ID: w.ID}
	}
	q.joinLine(w, lack{})
	return Step{ID: w.ID, Wait: &Wait{Reason: "the request is a hard one, and the search for its placement goes on"}}
}

// mayPreempt reports whether victims that were chosen then are still the right ones. A release since may have made
// some needless, so they are chosen again; but not for ever, or on a busy cluster the group would never preempt.
func (w *waiter) mayPreempt(then, now inquiry, victims []string) bool {
	const patience = 3
	if len(victims) > 0 && (then.ledger.gains != now.ledger.gains || then.leaving != now.leaving) && w.outdated < patience {
		w.outdated++
		return false
	}
	return !slices.ContainsFunc(victims, func(id string) bool { return now.ledger.groups.get(id) == nil || now.leaving.get(id) })
}

// hasRoomFor reports whether the slots that a group does not hold yet are still free.
func (c cluster) hasRoomFor(e Entry, slots []Slot) bool {
	added := slices.Clone(slots)
	for bundle, slot := range e.Kept {
		if slot.Node != "" {
			added[bundle] = Slot{}
		}
	}
	return c.book(itself(), e.Request.Bundles, added) == nil
}
